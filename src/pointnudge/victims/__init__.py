"""Any model as a victim: calling it, loading it, and putting defences in front of it."""
