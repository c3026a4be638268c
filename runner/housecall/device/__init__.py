"""The runner: its stream, its leases and its uploads."""
