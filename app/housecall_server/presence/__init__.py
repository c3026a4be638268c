"""Which runners are online, and who is watching a run."""
