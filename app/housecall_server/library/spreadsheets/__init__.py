"""Uploaded spreadsheets, from the file to a suite and back to a download."""
