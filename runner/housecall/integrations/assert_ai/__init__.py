"""Run a behavior with the real assert-ai."""
