"""Runs trials and keeps the journal. It knows nothing of routes or leases."""
