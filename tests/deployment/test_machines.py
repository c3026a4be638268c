"""What differs between users' machines: certificate stores, SQLite, limits and free space."""

import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from types import SimpleNamespace

import aiohttp
import pytest
import truststore

from housecall.system.net import client as net_client
from housecall.system.net.client import Http, explain
from housecall_server import entry
from tests.runner.system.net.company import Company
from tests.support.cli import HOUSECALL, numbered_cases


@pytest.mark.parametrize("platform", ["darwin", "win32"])
async def test_macos_and_windows_verify_with_the_systems_store(tmp_path, monkeypatch, agent, platform):
    """Here truststore asks OpenSSL, whose store the test can choose."""
    monkeypatch.setattr(net_client, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(net_client, "trusting", net_client.trusting.__wrapped__)
    assert type(net_client.trusting("")) is truststore.SSLContext

    async def status(url, **env):
        async with Http(env) as http, http.request("POST", f"{url}/no-such-route") as response:
            return response.status

    with Company(tmp_path) as company:
        url = company.publish("127.0.0.1", agent.url)
        with pytest.raises(aiohttp.ClientConnectorCertificateError) as refused:
            await status(url)
        assert explain(refused.value).endswith("set SSL_CERT_FILE to its PEM file")
        assert await status(url, SSL_CERT_FILE=company.pem) == 404
        monkeypatch.setenv("SSL_CERT_FILE", company.pem)
        assert await status(url) == 404


def test_an_old_sqlite_is_refused_at_the_start_with_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(entry.StartupError, match=r"SQLite 3\.34\.1, .* needs 3\.35 .* HOUSECALL_DATABASE_URL"):
        entry.embedded(tmp_path / "home").__enter__()
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    "command",
    [
        [HOUSECALL, "run", "suite.json"],
        [sys.executable, "-c", "import housecall; assert housecall.evaluate('suite.json').passed"],
    ],
    ids=["run", "evaluate"],
)
def test_a_run_may_hold_more_sockets_than_the_shells_soft_limit(alone, agent, command):
    alone.suite(target=agent.chat, cases=numbered_cases(100), concurrency=100)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    done = subprocess.run(
        command,
        cwd=alone.project,
        env=alone.env,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard)),
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_a_local_run_on_a_full_disk_says_so_once(alone, agent):
    alone.home.mkdir()
    suite = alone.suite(
        target=agent.chat, cases=[{"input": f"{n} " + "x y " * 500, "expected": "x"} for n in range(100)]
    )
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "2000000", "--tmpfs", os.fspath(alone.home)]
    options = {"cwd": alone.project, "env": alone.env, "capture_output": True, "text": True}
    done = subprocess.run([*small_disk, HOUSECALL, "run", suite], **options)
    lines = done.stderr.splitlines()
    assert done.returncode == 3 and len(lines) <= 4, done.stderr[:3000]
    assert len([line for line in lines if "space" in line]) == 1
