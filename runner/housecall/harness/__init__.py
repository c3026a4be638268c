"""Runs the real assert-ai as a child process, against any target. Knows nothing of leases."""
