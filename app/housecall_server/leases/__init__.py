"""Giving runs to connected runners, and every change of a run's status."""
