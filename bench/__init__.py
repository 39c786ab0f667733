"""A benchmark harness for uncertainty in neural classifiers."""
