"""A suite as it is written: its cases, targets, checks and worlds."""
