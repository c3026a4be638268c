"""A team's behaviors and settings, and the runs that they become."""
