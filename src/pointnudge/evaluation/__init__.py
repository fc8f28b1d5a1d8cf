"""Attack, judge and total. This is the one place where metrics are assembled."""
