"""`housecall serve`, as a process."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.measure import HOUSECALL
from benchmarks.programs.process import Process, free_ports, status_of


class Serving(Process):
    def __init__(self, folder: Path, env: Mapping[str, str], program: Sequence[str] = (HOUSECALL,)) -> None:
        [self.port] = free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__([*program, "serve", "--port", str(self.port)], folder, env)

    def wait_until_ready(self) -> None:
        self.wait_until(lambda: status_of(f"{self.url}/readyz") == 200)

    def key(self) -> str:
        """An admin key of the team "local"."""
        advertised = self.home / "server.json"
        self.wait_until(advertised.exists)
        return str(json.loads(advertised.read_text())["api_key"])
