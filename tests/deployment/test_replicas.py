"""Two replicas behind nginx, on PostgreSQL and S3, and a disk that is really full."""

import asyncio
import errno
import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from benchmarks.chaos.cluster import NotInstalled, replicas, start_runner
from benchmarks.chaos.storm import WEIGHTS_FOR_REPLICAS, storm
from benchmarks.measure import HOUSECALL
from benchmarks.programs.housecall import Serving
from benchmarks.programs.process import status_of
from housecall_server.core.blobs import Blobs
from housecall_server.core.errors import Unavailable
from tests.support.agent import Agent
from tests.support.server import connected, suite

pytestmark = [pytest.mark.outside, pytest.mark.timeout(500)]


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    try:
        with replicas(tmp_path_factory.mktemp("replicas")) as running:
            yield running
    except NotInstalled as error:
        pytest.skip(str(error))


async def outlast(url, key, servers, folder, begin, end):
    """Begin an outage while a real runner waits for its agent, and end it once the runner has been turned away."""
    with Agent(lambda body, request: "Hello") as agent, start_runner(folder, url, key, agent.chat) as runner:
        async with connected(url, key, folder) as api:
            agent.hold = lambda body: True
            run_id = await api.queue(suite(3, concurrency=3))
            await asyncio.to_thread(runner.wait_until, lambda: agent.held == 3)
            await asyncio.to_thread(begin)
            agent.let_go()
            await asyncio.to_thread(runner.wait_until, lambda: "The results are kept here" in runner.log.read_text())
            asked = len(agent.bodies)
            assert [status_of(f"{server.url}/readyz") for server in servers] == [503] * len(servers)
            assert [status_of(f"{server.url}/healthz") for server in servers] == [200] * len(servers)
            assert " completed" not in runner.log.read_text()

            await asyncio.to_thread(end)
            for server in servers:
                await asyncio.to_thread(server.wait_until_ready)
            run = await api.run(run_id, wait=120)
            assert (run["status"], run["summary"]["passed"], len(agent.bodies)) == ("completed", 3, asked)
            scores = await api.get(f"/eval-runs/{run_id}/artifacts/scores.jsonl")
            assert len(scores.splitlines()) == 3
            return runner.log.read_text()


async def test_the_stored_history_keeps_every_promise_while_replicas_die_and_postgresql_crashes(deployment, tmp_path):
    weights = WEIGHTS_FOR_REPLICAS | {"cut connections": 15, "kill a server": 15}
    outcome = await storm(tmp_path, deployment, seed=7, faults=20, runners=2, weights=weights)
    assert outcome.violations == []
    assert set(outcome.faults) == set(weights)
    assert outcome.figures["leases"] > outcome.figures["runs"]
    assert not [server for server in deployment.servers if (server.home / "blobs").exists()]


async def test_a_runner_outlasts_a_lost_database(deployment, tmp_path):
    postgres = deployment.postgres
    said = await outlast(deployment.url, deployment.key, deployment.servers, tmp_path, postgres.crash, postgres.start)
    assert "cannot use its database" in said


async def test_a_runner_outlasts_a_lost_bucket(deployment, tmp_path):
    bucket = deployment.bucket
    said = await outlast(
        deployment.url, deployment.key, deployment.servers, tmp_path, bucket.kill, bucket.kill_and_restart
    )
    assert "cannot use its file storage" in said


async def test_a_wrong_bucket_or_key_is_an_outage_and_not_a_missing_blob(deployment, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in deployment.bucket.env.items():
        monkeypatch.setenv(name, value)
    url, content = os.environ["HOUSECALL_STORAGE_URL"], os.urandom(6_000_000)  # more than one part
    sha256, blobs = hashlib.sha256(content).hexdigest(), Blobs(url, tmp_path)
    assert blobs.size("team", sha256) is None
    blobs.put("team", sha256, content)
    size, chunks = blobs.open("team", sha256)
    assert (size, b"".join(chunks)) == (len(content), content)

    missing = Blobs("s3://no-such-bucket", tmp_path)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-dummy-secret")
    for wrong in (missing, Blobs(url, tmp_path)):
        with pytest.raises(Unavailable):
            wrong.size("team", sha256)
        with pytest.raises(Unavailable):
            await wrong.check()


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
async def test_a_runner_outlasts_a_full_disk(tmp_path):
    home, pid_file = tmp_path / "server/home", tmp_path / "pid"
    home.mkdir(parents=True)
    small_disk = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--size", str(2**24), "--tmpfs", str(home)]
    program = [*small_disk, "sh", "-c", 'echo $$ > "$0"; exec "$@"', str(pid_file), HOUSECALL]
    with Serving(home.parent, {}, program) as server:
        await asyncio.to_thread(server.wait_until_ready)
        disk = Path(f"/proc/{int(pid_file.read_text())}/root{home}")
        server.wait_until((disk / "server.json").exists)
        key = json.loads((disk / "server.json").read_text())["api_key"]

        def fill():
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                (disk / "ballast").write_bytes(bytes(2**24))

        said = await outlast(server.url, key, [server], tmp_path / "runner", fill, (disk / "ballast").unlink)
    assert "run out of space" in said
