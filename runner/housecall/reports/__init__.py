"""Stored results, shown to people and to programs."""
