"""Accounts: who belongs to a team, how they get in, and how that ends."""
