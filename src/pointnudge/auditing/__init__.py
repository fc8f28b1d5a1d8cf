"""The audit: threats, the checks before and after them, and the findings."""
