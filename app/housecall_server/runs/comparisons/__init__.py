"""Baselines, comparisons between runs, and a run's verdict."""
