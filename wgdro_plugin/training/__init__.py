"""Private: the loop, selection, checkpoints and result files."""
