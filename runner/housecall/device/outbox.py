"""Sends results in batches, and holds new trials back while too many are unsent."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from housecall.device.lease import Lease, Undelivered
from housecall.engine.journal import Key
from housecall.engine.scrubbing import Encoded, shorten
from housecall.protocol.limits import MIB
from housecall.protocol.results import TrialResult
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
    """Only a result with files is kept as objects, which take four times the memory of its JSON."""

    key: Key
    json: bytes
    weight: int
    with_files: TrialResult | None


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
        self._bytes = 0
        self._closed = False
        self._urgent = asyncio.Event()
        self._shrunk = asyncio.Event()

    def put(self, encoded: Encoded) -> None:
        result, json = encoded
        weight = len(json) + (sum(file.size for file in result.files) // _FILE_DISCOUNT if result.files else 0)
        self._unsent.append(_Unsent(result.key, json, weight, result if result.files else None))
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
                await self._send_batch()

    async def _send_batch(self) -> None:
        batch = [self._unsent.popleft()]
        size = batch[0].weight
        while self._unsent and (grown := size + self._unsent[0].weight) <= _BATCH_BYTES:
            batch.append(self._unsent.popleft())
            size = grown
        if with_files := [each.with_files for each in batch if each.with_files]:
            await self._send_files(with_files)
        # A result now says which of its files could not be stored.
        await self._send([dump_json(each.with_files) if each.with_files else each.json for each in batch])
        self._bytes -= size
        self._shrunk.set()
        await self._acknowledged([each.key for each in batch])

    async def _send(self, batch: list[bytes]) -> None:
        """A server or a proxy may take less than we think. That must cost a long text at most, never the run."""
        token = dump_json(self._lease.job.lease_token)
        results = b",".join(batch)
        try:
            await self._lease.send("results", b'{"lease_token":%s,"results":[%s]}' % (token, results))
        except Undelivered as error:
            if not error.too_large:
                raise
            if half := len(batch) // 2:
                await self._send(batch[:half])
                await self._send(batch[half:])
                return
            shorter = dump_json(shorten(TrialResult.model_validate_json(results), len(results) // 2))
            if len(shorter) >= len(results):
                raise
            await self._send([shorter])
