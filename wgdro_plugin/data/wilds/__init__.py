"""Private: the datasets of the `wilds` package."""
