"""Runners: their registration and their connections."""
