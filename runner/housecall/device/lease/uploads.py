"""Keeps the server's copy of a run's artifacts up to date."""

import asyncio
import hashlib
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path

import aiohttp

from housecall.client.server import REQUEST_SECONDS
from housecall.device.lease.lease import SLOWEST_BYTES_A_SECOND, Lease, Undelivered
from housecall.engine.artifacts import Artifacts
from housecall.protocol.limits import KIB
from housecall.system.waiting import running

# Each sync sends whole files again. Results are stored apart and at once, so a longer gap loses nothing.
SYNC_SECONDS = 60.0
# An upload that timed out may still reach the server after a later one. The server keeps the higher number.
_sequence = itertools.count()


class Uploads:
    def __init__(self, lease: Lease, artifacts: Artifacts) -> None:
        self._lease = lease
        self._artifacts = artifacts
        self._uploaded: dict[str, str] = {}

    def kept_in_sync(self) -> AbstractAsyncContextManager[None]:
        # As the files grow, keep uploading to a tenth of the run's time.
        return syncing(partial(self.sync, "running"), SYNC_SECONDS, lambda took: SYNC_SECONDS + 9 * took)

    async def sync(self, status: str) -> None:
        """Upload what has changed, as it is at this moment."""
        *others, manifest = self._uploads(status)
        # Together, since each waits for the server's disk. The manifest says that the others are there.
        for failure in await asyncio.gather(*(each() for each in others), return_exceptions=True):
            if failure:
                raise failure
        await manifest()

    def _uploads(self, status: str) -> Iterator[Callable[[], Awaitable[None]]]:
        documents = self._artifacts.documents(status)
        # They share the link, so each gets the time that all of them need.
        size = sum(rows.size for rows in self._artifacts.row_files) + sum(map(len, documents.values()))
        for rows in self._artifacts.row_files:
            content = partial(first_bytes, rows.path, rows.size)
            yield partial(self._upload, rows.path.name, size, rows.sha256.hexdigest(), content)
        for name, body in documents.items():
            yield partial(self._upload, name, size, hashlib.sha256(body).hexdigest(), partial(bytes, body))

    async def _upload(self, name: str, size: int, digest: str, content: Callable[[], object]) -> None:
        if self._uploaded.get(name) != digest:
            self._uploaded.pop(name, None)  # if this one fails, the server may hold either
            await upload(self._lease, name, size, digest, content)
            self._uploaded[name] = digest


@asynccontextmanager
async def syncing(
    sync: Callable[[], Awaitable[None]], first: float, pause: Callable[[float], float]
) -> AsyncIterator[None]:
    """Sync after `first` seconds, and again after each `pause(seconds that it took)`, for the length of the block.

    Only the last sync, which the caller makes after the block, has to succeed. But if the one in flight at the block's
    end gives up on the server, so does the block: the last would wait as long again.
    """
    in_flight, ending = asyncio.Lock(), False

    async def repeat() -> None:
        await asyncio.sleep(first)
        while True:
            started = time.monotonic()
            async with in_flight:
                try:
                    await sync()
                except Undelivered as error:
                    if ending and not error.permanent:
                        raise
            await asyncio.sleep(pause(time.monotonic() - started))

    async with running(repeat()):
        yield
        ending = True
        # Cancelling it would only make the last sync send the same bytes again.
        await in_flight.acquire()


async def upload(lease: Lease, name: str, size: int, digest: str, content: Callable[[], object]) -> None:
    await send_file(
        lease, "artifacts", {"name": name, "sha256": digest, "sequence": str(next(_sequence))}, size, content
    )


async def send_file(
    lease: Lease, callback: str, fields: dict[str, str], size: int, content: Callable[[], object]
) -> None:
    """`size` is the bytes that must cross the link meanwhile, and sets the time limit."""

    async def send() -> bytes:
        form = aiohttp.FormData({"lease_token": lease.job.lease_token, **fields})
        form.add_field("file", content(), filename=fields.get("name", "file"), content_type="application/octet-stream")
        return await lease.send_once(callback, form, REQUEST_SECONDS + size / SLOWEST_BYTES_A_SECOND)

    await lease.persist(callback, send)


async def first_bytes(path: Path, size: int) -> AsyncIterator[bytes]:
    """The file as far as it was hashed: it may grow while it is sent."""
    with path.open("rb") as file:
        while size and (chunk := file.read(min(size, 256 * KIB))):
            size -= len(chunk)
            yield chunk
