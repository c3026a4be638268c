"""Accounts, and how people and their devices get and lose access. A local run never imports this."""
