"""Uploaded spreadsheets: their tables, the suites that they become, and their rows with results beside them."""
