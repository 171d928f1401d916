"""Private: datasets, splits and labels. Importing this loads no torch."""
