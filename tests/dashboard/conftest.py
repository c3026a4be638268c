"""Dashboard tests use the server tests' fixtures, so each runs once on SQLite and once on PostgreSQL."""

from tests.server.conftest import cluster, database_url, home, server, start

__all__ = ["cluster", "database_url", "home", "server", "start"]
