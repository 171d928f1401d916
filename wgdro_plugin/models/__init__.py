"""Private: what is trained, one module each."""
