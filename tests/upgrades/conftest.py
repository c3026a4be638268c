"""The server tests' fixtures, so that a test with a database runs once on SQLite and once on PostgreSQL."""

from tests.server.conftest import cluster, database_url, home

__all__ = ["cluster", "database_url", "home"]
