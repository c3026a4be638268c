"""Send a run's results to the server in batches, and hold new trials back while too many are unsent."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import NamedTuple

from housecall.device.lease.files import send_generated, send_whole_result
from housecall.device.lease.job import Observer
from housecall.device.lease.lease import Lease, Undelivered
from housecall.engine.artifacts import Artifacts
from housecall.engine.journal import CHECKPOINTS, Key, workspace_of
from housecall.engine.privacy import MAX_RESULT_BYTES, EncodedResult, shorten, why_not_passed
from housecall.protocol.limits import MIB
from housecall.protocol.results.trials import TrialResult
from housecall.protocol.text import clip, dump_json
from housecall.stats.summary import state_of
from housecall.system.files import remove_tree
from housecall.system.waiting import any_of, stop

# Lower costs the server a transaction for each few results; higher makes a live view lag.
_GATHER_SECONDS = 0.4
# Under the 1 MiB that nginx takes by default. A single result may be larger.
_BATCH_BYTES = 900_000
# Unsent results are in the journal too, so this bounds memory and loses nothing.
_BACKLOG_BYTES = 8 * MIB
# Generated files wait on the disk, where there is room for so many times more.
_FILE_DISCOUNT = 32


class _Unsent(NamedTuple):
    """Only a result with files is kept as objects, which take four times the memory of its JSON."""

    key: Key
    json: bytes
    weight: int
    with_files: TrialResult | None
    is_final: bool


class Outbox:
    def __init__(
        self,
        lease: Lease,
        send_files: Callable[[list[TrialResult]], Awaitable[None]],
        acknowledged: Callable[[list[Key]], Awaitable[None]],
    ) -> None:
        self._lease = lease
        self._send_files = send_files
        self._acknowledged = acknowledged
        self._unsent: deque[_Unsent] = deque()
        self._answers: dict[Key, _Unsent] = {}
        self._bytes = 0
        self._closed = False
        self._urgent = asyncio.Event()
        self._shrunk = asyncio.Event()

    def put(self, encoded: EncodedResult, *, is_final: bool = True) -> None:
        """One that is not final is an answer that is being graded. It is dropped if a later one comes in time."""
        result, json = encoded
        weight = len(json) + (sum(file.size for file in result.files) // _FILE_DISCOUNT if result.files else 0)
        if self._answers and (outdated := self._answers.pop(result.key, None)):
            self._bytes -= outdated.weight
        unsent = _Unsent(result.key, json, weight, result if result.files else None, is_final)
        if is_final:
            self._unsent.append(unsent)
        else:
            self._answers[result.key] = unsent
        self._bytes += weight
        if self._bytes >= _BATCH_BYTES:
            self._urgent.set()

    @property
    def backed_up(self) -> bool:
        return self._bytes > _BACKLOG_BYTES

    async def until_roomy(self) -> None:
        while self.backed_up:
            self._shrunk.clear()
            await self._shrunk.wait()

    async def until_empty(self) -> None:
        self._urgent.set()
        while self._bytes:
            self._shrunk.clear()
            await self._shrunk.wait()

    def close(self) -> None:
        self._closed = True
        self._urgent.set()

    async def run(self) -> None:
        """Returns once it is closed and the server has acknowledged everything."""
        while self._unsent or not self._closed:
            if self._bytes < _BATCH_BYTES and not self._closed:
                self._urgent.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_GATHER_SECONDS):
                        await self._urgent.wait()
            if self._unsent:
                await self._send_batch(self._unsent)
            answers, self._answers = deque(self._answers.values()), {}
            while answers:
                await self._send_batch(answers)

    async def _send_batch(self, waiting: deque[_Unsent]) -> None:
        batch = [waiting.popleft()]
        size, is_final = batch[0].weight, batch[0].is_final
        while waiting and (grown := size + waiting[0].weight) <= _BATCH_BYTES:
            batch.append(waiting.popleft())
            size = grown
        if with_files := [each.with_files for each in batch if each.with_files]:
            await self._send_files(with_files)
        # A result now says which of its files could not be stored.
        await self._send([dump_json(each.with_files) if each.with_files else each.json for each in batch], is_final)
        self._bytes -= size
        self._shrunk.set()
        if is_final:
            await self._acknowledged([each.key for each in batch])

    async def _send(self, batch: list[bytes], is_final: bool) -> None:
        """A server or a proxy may take less than we think. That must cost a long text at most, never the run."""
        if len(batch[0]) > MAX_RESULT_BYTES:  # which makes it the only one
            batch = [await self._cut(batch[0], MAX_RESULT_BYTES)]
        token, results = dump_json(self._lease.job.lease_token), b",".join(batch)
        lists = b'"results":[%s]' % results if is_final else b'"results":[],"answers":[%s]' % results
        try:
            await self._lease.send("results", b'{"lease_token":%s,%s}' % (token, lists))
        except Undelivered as error:
            if not error.too_large:
                raise
            if half := len(batch) // 2:
                await self._send(batch[:half], is_final)
                await self._send(batch[half:], is_final)
                return
            if len(shorter := await self._cut(results, len(results) // 2)) >= len(results):
                raise
            await self._send([shorter], is_final)

    async def _cut(self, json: bytes, size: int) -> bytes:
        """The whole result is stored as a file first."""
        result = TrialResult.model_validate_json(json)
        result.cut, result.whole = True, result.whole or await send_whole_result(self._lease, json)
        return dump_json(await asyncio.to_thread(shorten, result, size))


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

    def record(self, encoded: EncodedResult) -> None:
        self._outbox.put(encoded)
        result = encoded.result
        if result.has_ungraded_answers:
            self._ungraded.add(result.key)
        self._artifacts.add(result)
        self._observer.finished(self._ids.get(result.case_id, result.case_id), state_of(result))

    def record_try(self, encoded: EncodedResult) -> None:
        self._outbox.put(encoded)

    def record_answer(self, encoded: EncodedResult) -> None:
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
