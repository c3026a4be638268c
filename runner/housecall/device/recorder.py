"""The engine's Recorder, under a lease."""

import asyncio
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import TracebackType

from housecall.device.generated_files import send_generated
from housecall.device.lease import Lease
from housecall.device.observer import Observer
from housecall.device.outbox import Outbox
from housecall.engine.artifacts import Artifacts
from housecall.engine.folders import CHECKPOINTS, workspace_of
from housecall.engine.journal import Key
from housecall.engine.scrubbing import Encoded
from housecall.engine.withholding import why_not_passed
from housecall.home import remove_tree
from housecall.protocol.results import TrialResult
from housecall.protocol.text import clip
from housecall.stats.states import state_of
from housecall.waiting import any_of, stop

_MOST_TOLD = 20


class LeaseRecorder:
    """Leaving the `async with` waits until the server has acknowledged every result."""

    def __init__(
        self,
        lease: Lease,
        artifacts: Artifacts,
        workspaces: Path,
        observer: Observer,
        draining: asyncio.Event,
        ids: Mapping[str, str],
    ) -> None:
        """`ids` maps the ids that the server knows to the suite's own, where they differ."""
        self._ids = ids
        self._told = 0
        self._ungraded: set[Key] = set()  # their folders stay, for a retry
        self._lease = lease
        self._artifacts = artifacts
        self._workspaces = workspaces
        self._observer = observer
        self._draining = draining
        self._outbox = Outbox(
            lease, partial(send_generated, lease, workspaces=workspaces, warn=observer.say), self._acknowledged
        )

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

    def record(self, encoded: Encoded) -> None:
        self._outbox.put(encoded)
        result = encoded.result
        if result.has_ungraded_answers:
            self._ungraded.add(result.key)
        self._artifacts.add(result)
        self._observer.finished(self._ids.get(result.case_id, result.case_id), state_of(result))

    def record_try(self, encoded: Encoded) -> None:
        self._outbox.put(encoded)

    def record_answer(self, encoded: Encoded) -> None:
        self._outbox.put(encoded, is_final=False)

    async def flush(self) -> None:
        """Return once the server has acknowledged every result so far."""
        await any_of(self._outbox.until_empty(), asyncio.wait([self._sending]))
        if self._sending.done():
            self._sending.result()

    def tell_owner(self, result: TrialResult) -> None:
        if result.outcome != "pass" and not result.skipped and self._told < _MOST_TOLD:
            self._told += 1
            own_id = self._ids.get(result.case_id, result.case_id)
            self._observer.note(f"{own_id}, shown here only: {clip(why_not_passed(result), 500)}")

    async def _acknowledged(self, keys: list[Key]) -> None:
        self._artifacts.write()
        if self._workspaces.exists():
            places = self._workspaces, self._workspaces.with_name(CHECKPOINTS)
            folders = [workspace_of(place, key) for key in keys if key not in self._ungraded for place in places]
            await asyncio.to_thread(lambda: list(map(remove_tree, folders)))
