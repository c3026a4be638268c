"""Runs that assert-ai executes: the spec that is sent to it, and the artifacts that come back."""
