"""Dashboard tests use the server tests' fixtures, so each runs once on SQLite and once on PostgreSQL."""

import pytest

from tests.server.conftest import cluster, database_url, home, server, start
from tests.support.people import join

__all__ = ["cluster", "database_url", "home", "server", "start"]


@pytest.fixture
async def browser(server):
    return (await join(server, "reader@example.com", "viewer")).browser
