"""From an experiment file to steps, to shards, to stored results. The papers' tables are such files."""
