"""The server tests' fixtures, so that each test runs once on SQLite and once on PostgreSQL."""

from tests.server.conftest import cluster, database_url, home, start

__all__ = ["cluster", "database_url", "home", "start"]
