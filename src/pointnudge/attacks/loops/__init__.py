"""The machinery that attacks share: two gradient loops, and two searches."""
