"""Takes the jobs that come down the stream, one at a time."""

import asyncio
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from housecall.device.attempt import Assignment, Attempt, Unfinished
from housecall.device.lease import Lease, LeaseLost
from housecall.device.observer import Observer
from housecall.device.server import Server
from housecall.device.stream import Stream
from housecall.errors import UsageError
from housecall.protocol.frames import Cancel, EvalJob
from housecall.redaction import Redactor

# Decides what, if anything, this device executes for a lease. It refuses by raising UsageError.
Admit = Callable[[Lease], AbstractAsyncContextManager[Assignment]]

_RUN_ID = re.compile(r"[\w-]{1,100}", re.ASCII)


def scratch_of(home: Path, run_id: str) -> Path:
    if not _RUN_ID.fullmatch(run_id):
        raise UsageError("The run's id is not a plain name, so it was refused.")
    return home / "runs" / run_id


class Runner:
    def __init__(self, server: Server, home: Path, redact: Redactor, observer: Observer, draining: asyncio.Event):
        self._server = server
        self._home = home
        self._redact = redact
        self._observer = observer
        self._draining = draining
        self._offered: asyncio.Queue[Lease] = asyncio.Queue()
        self._leases: dict[str, Lease] = {}
        self.stream = Stream(server, self._receive, observer.say)

    def _receive(self, frame: EvalJob | Cancel) -> None:
        known = self._leases.get(frame.id)
        if isinstance(frame, Cancel):
            if known and frame.attempt in (None, known.job.attempt):
                known.lose(frame.reason or "The run was cancelled.")
        elif not known or frame.attempt > known.job.attempt:
            if known:
                known.lose("The lease ran out, and the run was offered again.")
            self._leases[frame.id] = Lease(self._server, frame)
            self._offered.put_nowait(self._leases[frame.id])

    async def next_lease(self) -> Lease:
        return await self._offered.get()

    async def work(self, lease: Lease, admit: Admit) -> bool:
        """Whether the run was brought to an end. Raises Undelivered, still holding the lease."""
        try:
            try:
                scratch = scratch_of(self._home, lease.job.id)
                async with admit(lease) as assignment:
                    await Attempt(lease, assignment, scratch, self._observer, self._draining).run()
            except UsageError as refusal:
                self._observer.say(f"Refused run {lease.job.id}: {refusal}")
                await lease.complete(self._redact(str(refusal)))
        except LeaseLost as lost:
            self._observer.say(f"Stopped work on run {lease.job.id}. {lost}")
            return False
        except Unfinished:
            await lease.release("The runner was stopped.")
            return False
        except asyncio.CancelledError:
            await lease.release("The runner was aborted.")
            raise
        return True
