"""Checks that a fixed rule decides, with no model and no program."""
