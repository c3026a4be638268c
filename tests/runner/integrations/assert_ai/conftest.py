"""The server's fixtures, so that these tests run on SQLite and PostgreSQL too."""

from tests.server.conftest import cluster, database_url, home, server, start

__all__ = ["cluster", "database_url", "home", "server", "start"]
