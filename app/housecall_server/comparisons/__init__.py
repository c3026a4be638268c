"""Comparing runs: two of them, a run and its baseline, or all of a matrix."""
