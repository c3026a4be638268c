"""Providers' keys that a team has saved. They leave only in a lease."""
