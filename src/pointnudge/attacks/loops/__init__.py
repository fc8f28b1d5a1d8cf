"""The machinery that attacks share: two gradient loops, and a search over placements."""
