"""This machine as a runner: it submits runs, takes leases on them, and stores their results on the server."""
