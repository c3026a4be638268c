"""Sends results in batches, and holds new trials back while too many are unsent."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from housecall.device.lease import Lease, Undelivered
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

Handler = Callable[[list[TrialResult]], Awaitable[None]]


class Outbox:
    def __init__(self, lease: Lease, send_files: Handler, acknowledged: Handler) -> None:
        self._lease = lease
        self._send_files = send_files
        self._acknowledged = acknowledged
        self._unsent: deque[Encoded] = deque()
        self._bytes = 0
        self._closed = False
        self._urgent = asyncio.Event()
        self._shrunk = asyncio.Event()

    def put(self, encoded: Encoded) -> None:
        self._unsent.append(encoded)
        self._bytes += _weight(encoded)
        if self._bytes >= _BATCH_BYTES:
            self._urgent.set()

    @property
    def backed_up(self) -> bool:
        return self._bytes > _BACKLOG_BYTES

    async def until_roomy(self) -> None:
        while self.backed_up:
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
        size = _weight(batch[0])
        while self._unsent and (grown := size + _weight(self._unsent[0])) <= _BATCH_BYTES:
            batch.append(self._unsent.popleft())
            size = grown
        if with_files := [result for result, _ in batch if result.files]:
            await self._send_files(with_files)
            # A result now says which of its files could not be stored.
            batch = [Encoded.of(each.result) if each.result.files else each for each in batch]
        await self._send(batch)
        self._bytes -= size
        self._shrunk.set()
        await self._acknowledged([result for result, _ in batch])

    async def _send(self, batch: list[Encoded]) -> None:
        """A server or a proxy may take less than we think. That must cost a long text at most, never the run."""
        token = dump_json(self._lease.job.lease_token)
        results = b",".join(each.json for each in batch)
        try:
            await self._lease.send("results", b'{"lease_token":%s,"results":[%s]}' % (token, results))
        except Undelivered as error:
            if not error.too_large:
                raise
            if half := len(batch) // 2:
                await self._send(batch[:half])
                await self._send(batch[half:])
                return
            shorter = Encoded.of(shorten(batch[0].result, len(results) // 2))
            if len(shorter.json) >= len(results):
                raise
            await self._send([shorter])


def _weight(encoded: Encoded) -> int:
    files = encoded.result.files
    return len(encoded.json) + (sum(file.size for file in files) // _FILE_DISCOUNT if files else 0)
