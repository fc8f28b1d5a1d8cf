"""From a plan to shards to stored results. The audit and the papers' tables are plans."""
