"""Takes the jobs that come down the stream, one at a time."""

import asyncio
from contextlib import suppress
from typing import Self

from housecall.device.attempt import Admit, Attempt
from housecall.device.execution import Unfinished
from housecall.device.lease import Lease, LeaseLost
from housecall.device.observer import Observer
from housecall.device.scratch import Scratch
from housecall.device.server import Server
from housecall.device.stream import Stream
from housecall.errors import HousecallError
from housecall.protocol.frames import Cancel, EvalJob
from housecall.redaction import Redactor
from housecall.waiting import stop


class Runner:
    """Listens for the length of an `async with`, and on leaving hands back whatever it still holds."""

    def __init__(self, server: Server, scratch: Scratch, redact: Redactor, observer: Observer, draining: asyncio.Event):
        self._server = server
        self._scratch = scratch
        self._redact = redact
        self._observer = observer
        self._draining = draining
        self._offered: asyncio.Queue[Lease] = asyncio.Queue()
        self._leases: dict[str, Lease] = {}  # by run, until the run or the lease has ended
        self.is_outdated = False  # whether the revision that it offered is no longer the project's

    async def __aenter__(self) -> Self:
        self._listening = asyncio.create_task(Stream(self._server, self._receive, self._observer.say).listen())
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        # First, or the run that we hand back would be offered to us again.
        await stop(self._listening)
        reason = self._redact(str(error)) if isinstance(error, HousecallError) else "The runner was stopped."
        if self.is_outdated:
            reason = "The runner's project is at another revision now."
        await asyncio.gather(*(lease.release(reason, outdated=self.is_outdated) for lease in self._leases.values()))

    @property
    def deafness(self) -> BaseException | None:
        """Why no more jobs will come: as a rule, the server refuses our token."""
        return self._listening.exception() if self._listening.done() else None

    def _receive(self, frame: EvalJob | Cancel) -> None:
        known = self._leases.get(frame.id)
        if isinstance(frame, Cancel):
            if known and frame.attempt in (None, known.job.attempt):
                known.lose(frame.reason or "The run was cancelled.")
        elif not known or frame.attempt > known.job.attempt:
            if known:
                known.lose("The lease ran out, and the run was offered again.")
            self._leases[frame.id] = Lease(self._server, frame, self._observer.say)
            self._offered.put_nowait(self._leases[frame.id])

    async def next_lease(self, seconds: float) -> Lease | None:
        """None if none comes in that time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._offered.get()
        return None

    async def work(self, lease: Lease, admit: Admit) -> bool:
        """Whether the run was brought to an end. Raises Undelivered, still holding the lease."""
        try:
            await Attempt(lease, self._scratch, self._redact, self._observer, self._draining).run(admit)
        except Unfinished:
            return False
        except LeaseLost as lost:
            self._observer.say(f"Stopped work on run {lease.job.id}. {lost}")
            self.forget(lease)
            return False
        self.forget(lease)
        return True

    def forget(self, lease: Lease) -> None:
        if self._leases.get(lease.job.id) is lease:
            del self._leases[lease.job.id]
