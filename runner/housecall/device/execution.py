"""What an engine is given for one attempt, and what it gives back."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from housecall.device.lease import Lease
from housecall.device.observer import Observer
from housecall.protocol.callbacks import Progress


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
