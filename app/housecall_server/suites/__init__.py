"""Stored suites: versions that never change, and starting runs of them."""
