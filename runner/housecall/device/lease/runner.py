"""Take the jobs that come down the stream, and make one attempt at each."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import Self

from housecall.client.server import Server
from housecall.device.lease.job import Executable, Job, Observer, RunFolders
from housecall.device.lease.lease import Lease, LeaseLost, Undelivered, beat
from housecall.device.lease.stream import Stream
from housecall.engine.failures import Unfinished
from housecall.errors import HousecallError, UsageError
from housecall.protocol.wire.callbacks import Progress
from housecall.protocol.wire.frames import Cancel, EvalJob
from housecall.system.files import remove_tree
from housecall.system.redaction import Redactor
from housecall.system.waiting import running, stop, unless

# Decides what, if anything, this device executes for a lease. It refuses by raising UsageError.
Admit = Callable[[Lease], AbstractAsyncContextManager[Executable]]


class Runner:
    """Listens for jobs inside an `async with`. On leaving, it releases the leases that it still holds."""

    def __init__(
        self, server: Server, folders: RunFolders, redact: Redactor, observer: Observer, draining: asyncio.Event
    ):
        self._server = server
        self._folders = folders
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
    def stream_error(self) -> BaseException | None:
        """Why no more jobs will come. Usually the server has refused the runner's token."""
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
            await self._attempt(lease, admit)
        except Unfinished:
            return False
        except LeaseLost as lost:
            self._observer.say(f"Stopped work on run {lease.job.id}. {lost}")
            self.forget(lease)
            return False
        self.forget(lease)
        return True

    async def _attempt(self, lease: Lease, admit: Admit) -> None:
        """Return once `complete` is acknowledged. Otherwise keep the journal, and raise.

        LeaseLost comes with the work already killed. After Undelivered and Unfinished, the lease is still held.
        """
        job: Job | None = None

        async def admit_and_execute() -> str | None:
            nonlocal job
            async with AsyncExitStack() as stack:
                try:
                    self._folders.folder(lease.job.id)
                    work = await stack.enter_async_context(admit(lease))
                except UsageError as refusal:
                    return self._redact(f"The runner refused the run. {refusal}")
                await self._observer.admitted(lease, self._draining)
                log = self._folders.log(lease.job.id)
                folder = await stack.enter_async_context(self._folders.occupy(lease.job.id))
                job = Job(lease, folder, log, self._observer, self._draining)
                return await work.execute(job)

        try:
            async with running(beat(lease, lambda: job.progress() if job else Progress(stage="inference"))):
                failure = await unless(lease.lost, admit_and_execute(), LeaseLost)
                lease.leaving |= self._draining.is_set()
                # Outside the race above, because once the run is complete a heartbeat is refused too.
                await lease.complete(failure)
        except OSError as error:
            raise Undelivered(f"Cannot write to {self._folders.home}: {error.strerror or error}.") from None
        finally:
            self._observer.ended()
        if job and not job.holds_paid_work:
            await asyncio.to_thread(remove_tree, job.folder)

    def forget(self, lease: Lease) -> None:
        if self._leases.get(lease.job.id) is lease:
            del self._leases[lease.job.id]
