"""Blobs, and the artifacts of a run."""
