"""Private: figures by group, with intervals."""
