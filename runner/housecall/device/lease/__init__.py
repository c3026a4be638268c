"""Work on one run under a lease."""
