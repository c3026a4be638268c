"""Deleting runs, and the blobs that nothing names any more."""
