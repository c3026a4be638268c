"""Eval sessions: submitted work, and the runs that it becomes."""
