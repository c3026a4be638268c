"""A child with a folder and a log of its own, which can be killed, restarted and paused."""

import os
import signal
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

# Only what fails waits this long.
_PATIENCE_SECONDS = 120
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Process:
    def __init__(self, argv: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.log = folder / "log"
        self.home = folder / "home"
        self._argv = argv
        self._folder = folder
        self._env = {"PATH": os.environ["PATH"], "HOME": str(folder), "HOUSECALL_HOME": str(self.home), **env}
        self._waking: threading.Timer | None = None
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _start(self) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._argv, cwd=self._folder, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exited(self) -> bool:
        return self._process.poll() is not None

    def wait_until(self, is_up: Callable[[], object]) -> None:
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while not is_up():
            if self.exited or time.monotonic() > give_up:
                raise RuntimeError(f"{self._argv[0]} did not come up:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.05)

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
        self._waking = threading.Timer(seconds, self._process.send_signal, [signal.SIGCONT])
        self._waking.start()


def free_ports(count: int) -> list[int]:
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


def status_of(url: str, method: str = "GET") -> int | None:
    """None if nothing answers."""
    try:
        with _DIRECT.open(urllib.request.Request(url, method=method), timeout=30) as reply:
            return int(reply.status)
    except urllib.error.HTTPError as refusal:
        refusal.close()
        return refusal.code
    except OSError:
        return None
