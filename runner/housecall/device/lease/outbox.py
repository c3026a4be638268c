"""Send a run's results to the server in batches, and say when too many are unsent."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from housecall.device.lease.files import send_whole_result
from housecall.device.lease.lease import Lease, Undelivered
from housecall.engine.journal import Key
from housecall.engine.privacy import MAX_RESULT_BYTES, EncodedResult, shorten
from housecall.protocol.limits import MIB
from housecall.protocol.results.trials import TrialResult
from housecall.protocol.text import dump_json

# Lower costs the server a transaction for each few results; higher makes a live view lag.
_GATHER_SECONDS = 0.4
# Under the 1 MiB that nginx takes by default. A single result may be larger.
_BATCH_BYTES = 900_000
# Unsent results are in the journal too, so this bounds memory and loses nothing.
_BACKLOG_BYTES = 8 * MIB
# Generated files wait on the disk, where there is room for so many times more.
_FILE_DISCOUNT = 32


class _Unsent(NamedTuple):
    """A result that waits to be sent. It is kept as JSON, a quarter of the memory, unless it has files."""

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
        """A result that is not final is an answer that is being graded.

        A later result replaces it, if it is still unsent.
        """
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
        """If a server or proxy refuses the size, split the batch, or cut a single result.

        The run must not fail for it.
        """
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
        """Shorten a result to `size` bytes, after storing the whole of it as a file."""
        result = TrialResult.model_validate_json(json)
        result.cut, result.whole = True, result.whole or await send_whole_result(self._lease, json)
        return dump_json(await asyncio.to_thread(shorten, result, size))
