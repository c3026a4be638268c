"""A skill's evals, in either convention, read as runs."""
