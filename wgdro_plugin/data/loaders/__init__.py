"""Private: a loader for each source of data."""
