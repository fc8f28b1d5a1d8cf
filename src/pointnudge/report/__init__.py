"""Terminal tables, the HTML page and figures. They read results and compute nothing."""
