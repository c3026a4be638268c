"""One attempt at a leased run: heartbeats throughout, and `complete` only once everything is stored."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from housecall.device.execution import Executable, Job
from housecall.device.heartbeat import beat
from housecall.device.lease import Lease, LeaseLost, Undelivered
from housecall.device.observer import Observer
from housecall.device.scratch import Scratch
from housecall.errors import UsageError
from housecall.home import remove_tree
from housecall.protocol.callbacks import Progress
from housecall.redaction import Redactor
from housecall.waiting import running, unless

# Decides what, if anything, this device executes for a lease. It refuses by raising UsageError.
Admit = Callable[[Lease], AbstractAsyncContextManager[Executable]]


class Attempt:
    def __init__(
        self, lease: Lease, scratch: Scratch, redact: Redactor, observer: Observer, draining: asyncio.Event
    ) -> None:
        self._lease = lease
        self._scratch = scratch
        self._redact = redact
        self._observer = observer
        self._draining = draining
        self._job: Job | None = None

    async def run(self, admit: Admit) -> None:
        """Return once `complete` is acknowledged. Otherwise keep the journal, and raise.

        LeaseLost comes with the work already killed; after Undelivered and Unfinished the lease is still held.
        """
        lease = self._lease
        try:
            async with running(beat(lease, self._progress)):
                failure = await unless(lease.lost, self._admit_and_execute(admit), LeaseLost)
                lease.leaving |= self._draining.is_set()
                # Outside the race above, because once the run is complete a heartbeat is refused too.
                await lease.complete(failure)
        except OSError as error:
            raise Undelivered(f"Cannot write to {self._scratch.home}: {error.strerror or error}.") from None
        finally:
            self._observer.ended()
        if self._job and not self._job.holds_paid_work:
            await asyncio.to_thread(remove_tree, self._job.folder)

    def _progress(self) -> Progress:
        return self._job.progress() if self._job else Progress(stage="inference")

    async def _admit_and_execute(self, admit: Admit) -> str | None:
        run_id = self._lease.job.id
        async with AsyncExitStack() as stack:
            try:
                self._scratch.folder(run_id)
                work = await stack.enter_async_context(admit(self._lease))
            except UsageError as refusal:
                return self._redact(f"The runner refused the run. {refusal}")
            await self._observer.admitted(self._lease, self._draining)
            log = self._scratch.log(run_id)
            folder = await stack.enter_async_context(self._scratch.occupy(run_id))
            self._job = Job(self._lease, folder, log, self._observer, self._draining)
            return await work.execute(self._job)
