"""Runs of the assert-ai engine: the spec that a runner gets, and the results in the files that it sends back."""
