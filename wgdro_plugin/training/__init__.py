"""Private: the training loops, model selection, metrics and the run folder."""
