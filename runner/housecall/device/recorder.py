"""The engine's Recorder, under a lease."""

import asyncio
from pathlib import Path
from types import TracebackType

from housecall.device.lease import Lease
from housecall.device.observer import Observer
from housecall.device.outbox import Outbox
from housecall.engine.artifacts import Artifacts
from housecall.engine.journal import Key
from housecall.engine.trials import workspace_of
from housecall.home import remove_tree
from housecall.protocol.results import TrialResult
from housecall.waiting import any_of, stop


class LeaseRecorder:
    """Leaving the `async with` waits until the server has acknowledged every result."""

    def __init__(
        self, lease: Lease, artifacts: Artifacts, workspaces: Path, observer: Observer, draining: asyncio.Event
    ) -> None:
        self._lease = lease
        self._artifacts = artifacts
        self._workspaces = workspaces
        self._observer = observer
        self._draining = draining
        self._outbox = Outbox(lease, self._acknowledged)

    async def __aenter__(self) -> None:
        self._sending = asyncio.create_task(self._outbox.run())

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error:
            await stop(self._sending)
        else:
            self._outbox.close()
            await self._sending

    async def may_start(self) -> bool:
        # When results cannot be stored, start no more trials, but let those in flight reach the journal.
        while not (self._draining.is_set() or self._sending.done()):
            if not self._lease.certain:
                await any_of(self._lease.until_certain(), self._draining.wait(), asyncio.wait([self._sending]))
            elif self._outbox.backed_up:
                await any_of(self._outbox.until_roomy(), self._draining.wait(), asyncio.wait([self._sending]))
            else:
                return True
        return False

    async def announce(self, key: Key) -> None:
        await self._lease.send("started", self._lease.body(case_id=key[0], repeat=key[1]))

    def record(self, result: TrialResult) -> None:
        self._outbox.put(result)
        self._observer.finished(result.case_id, result.outcome)

    async def _acknowledged(self, results: list[TrialResult]) -> None:
        self._artifacts.add(results)
        if self._workspaces.exists():
            folders = [workspace_of(self._workspaces, result.key) for result in results]
            await asyncio.to_thread(lambda: list(map(remove_tree, folders)))
