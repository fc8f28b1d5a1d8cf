"""The machinery that attacks share: two gradient loops, and the searches that need no gradient."""
