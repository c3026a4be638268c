"""The real processes that the faults befall: one server and a few runners."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import HOUSECALL

LEASE_SECONDS = 2

# The same server, except that every lease token passes for every other.
_WITHOUT_TOKEN_CHECK = """
from housecall_server.auth import tokens
from housecall.cli.main import main
digest = tokens.digest
tokens.digest = lambda text: "any" if text.startswith(tokens.LEASE) else digest(text)
main()
"""


class Process:
    def __init__(self, argv: list[str], folder: Path, env: dict[str, str]) -> None:
        folder.mkdir()
        self.log = folder / "log"
        self._argv = argv
        self._folder = folder
        self._env = {"PATH": os.environ["PATH"], "HOUSECALL_HOME": str(folder / "home")} | env
        self._waking: asyncio.TimerHandle | None = None
        self._start()

    def _start(self) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._argv, cwd=self._folder, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def exited(self) -> bool:
        return self._process.poll() is not None

    def kill(self) -> None:
        if self._waking:
            self._waking.cancel()
        self._process.kill()
        self._process.wait()

    def kill_and_restart(self) -> None:
        self.kill()
        self._start()

    def pause(self, seconds: float) -> None:
        if self._waking:
            self._waking.cancel()
        self._process.send_signal(signal.SIGSTOP)
        self._waking = asyncio.get_running_loop().call_later(seconds, self._process.send_signal, signal.SIGCONT)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def start_server(folder: Path, port: int, *, token_check: bool) -> Process:
    program = [HOUSECALL] if token_check else [sys.executable, "-c", _WITHOUT_TOKEN_CHECK]
    # Faults come far thicker here than in life, and a run that gave up would leave less to check.
    env = {"HOUSECALL_LEASE_SECONDS": str(LEASE_SECONDS), "HOUSECALL_MAX_FRUITLESS_ATTEMPTS": "1000"}
    return Process([*program, "serve", "--port", str(port)], folder, env)


def start_runner(folder: Path, server_url: str, key: str, agent_url: str) -> Process:
    argv = [HOUSECALL, "runner", "--target", agent_url, "--revision", "1"]
    return Process(argv, folder, {"HOUSECALL_URL": server_url, "HOUSECALL_API_KEY": key})
