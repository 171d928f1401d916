"""Private: each metric, defined once."""
