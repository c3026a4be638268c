"""Executes a run: its trials, their grading and its journal. It knows nothing of servers or leases."""
