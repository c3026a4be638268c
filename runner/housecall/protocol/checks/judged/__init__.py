"""Checks that a model grades, and what they share."""
