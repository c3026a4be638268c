"""The tables. A change to any of them needs a migration. Times are seconds since the epoch."""
