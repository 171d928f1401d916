"""Private: the compiled search that grows one tree. It knows nothing of scikit-learn."""
