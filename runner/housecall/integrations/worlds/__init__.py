"""Worlds: records that an agent reads and changes through tools, fresh for every trial."""
