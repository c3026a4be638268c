"""Listeners that a test starts, each as a process in a folder of the test's choice."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.threaded import eventually

HERE = Path(__file__).parent


class Started(NamedTuple):
    url: str
    log: Path

    @property
    def requests(self):
        return self.log.read_text().splitlines()

    @property
    def posts(self):
        return [line for line in self.requests if not line.startswith("GET ")]


class Running:
    def __init__(self, cli):
        self._cli = cli
        self._processes = []

    def _start(self, arguments, folder, ready, host="127.0.0.1", **env):
        """The socket is opened here and handed over, so no other program can take its port."""
        log = self._cli.root / f"listener-{len(self._processes)}.log"
        log.touch()
        folder = folder or self._cli.project
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(HERE / "agents.py", folder)
        with socket.create_server((host, 0)) as server, log.with_suffix(".out").open("wb") as output:
            self._processes.append(
                subprocess.Popen(
                    [sys.executable, *arguments, str(server.fileno())],
                    cwd=folder,
                    env=env | {"LOG": str(log), "PYTHONDONTWRITEBYTECODE": "1"},
                    pass_fds=[server.fileno()],
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            )
            port = server.getsockname()[1]
        eventually(lambda: ready in log.with_suffix(".out").read_text())
        return Started(f"http://127.0.0.1:{port}", log)

    def agent(self, shape, folder=None, options=()):
        return self._start(["-m", "uvicorn", "agents:app", *options, "--fd"], folder, "startup complete", SHAPE=shape)

    def other(self, manner, folder=None, host="127.0.0.1", **env):
        return self._start([str(HERE / "others.py"), manner], folder, "ready", host, **env)

    def close(self):
        for process in self._processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture
def running(alone):
    running = Running(alone)
    yield running
    running.close()
