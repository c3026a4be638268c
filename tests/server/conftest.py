"""Every server test runs once on SQLite and once on PostgreSQL."""

from contextlib import AsyncExitStack

import pytest

from tests.support.outside.postgres import find_programs, running_cluster
from tests.support.server import running_server


@pytest.fixture(scope="session")
def cluster():
    programs = find_programs()
    if programs is None:
        pytest.skip("PostgreSQL is not installed (on Debian: apt-get install postgresql)")
    with running_cluster(programs) as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    if request.param == "sqlite":
        yield None
    else:
        with request.getfixturevalue("cluster").database() as url:
            yield url


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
async def start(home, database_url):
    """Starts a server with some settings. Several share one home and database, as replicas do."""
    async with AsyncExitStack() as stack:
        yield lambda **settings: stack.enter_async_context(running_server(home, database_url=database_url, **settings))
    log = home / "server.log"
    assert not log.exists(), f"the server logged an error:\n{log.read_text()}"


@pytest.fixture
async def server(start):
    # The slow poll and lapsing presence are out of reach, so a wake-up that is not sent fails the test.
    return await start(poll_seconds=600, presence_seconds=600)
