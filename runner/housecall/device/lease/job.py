"""What the work of one attempt is given, and what it tells the person who started it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from housecall.device.lease.lease import Lease
from housecall.protocol.wire.callbacks import Progress
from housecall.stats.summary import State


class Observer(Protocol):
    async def admitted(self, lease: Lease, draining: asyncio.Event) -> None:
        """Nothing of the run is executed until this returns. Heartbeats go on meanwhile."""

    def began(self, doing: str, trials: int, done: int) -> None:
        """An attempt begins, with `done` of its trials already stored."""

    def finished(self, case_id: str, outcome: State) -> None: ...

    def ended(self) -> None: ...

    def say(self, message: str) -> None:
        """Something is not as it should be."""

    def note(self, message: str) -> None: ...


class Unfinished(Exception):
    """The runner was asked to stop, and has stored the trials that were in flight."""


@dataclass
class Job:
    """`folder` is private, and stays until the run is stored. Set `progress` to what the heartbeats should say."""

    lease: Lease
    folder: Path
    agent_log: Path
    observer: Observer
    draining: asyncio.Event
    progress: Callable[[], Progress] = lambda: Progress(stage="inference")
    holds_paid_work: bool = False  # which a retry can use, so that the folder stays


class Executable(Protocol):
    async def execute(self, job: Job) -> str | None:
        """Store all that there is to store, and say why the run failed, redacted, if it did.

        Raises Unfinished when `job.draining` cut it short. It is cancelled when the lease is lost.
        """
