"""What `bench.evaluate` does: the usual jobs, on a model and data in memory and in the calling process."""
