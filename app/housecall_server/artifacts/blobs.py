"""Blobs in a folder or a bucket, addressed by team and content."""

import asyncio
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import obstore
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from housecall.protocol.limits import MIB
from housecall_server.errors import StartupError, Unavailable

log = logging.getLogger(__name__)


class Blobs:
    """Every method but `check` blocks: call them on a thread. A blob appears whole or not at all."""

    def __init__(self, url: str | None, home: Path) -> None:
        self._store: ObjectStore
        try:
            if url is None:
                self._store = LocalStore(home / "blobs", mkdir=True)
            else:
                self._store = from_url(url, mkdir=True) if url.startswith("file:") else from_url(url)
        except (BaseError, OSError, ValueError):
            raise StartupError(
                "The blob store cannot be opened. Set HOUSECALL_STORAGE_URL to a folder that can be written, "
                "as file:///path, or to s3://bucket/prefix."
            ) from None

    def put(self, team_id: str, sha256: str, content: IO[bytes] | bytes) -> None:
        path = _path(team_id, sha256)
        with storage_failures():
            obstore.put(self._store, path, content)
            if isinstance(self._store, LocalStore) and self._store.prefix and os.name == "posix":
                # The row that names a blob survives a power cut, so the blob must too.
                file = Path(self._store.prefix, path)
                _sync(file)
                _sync(file.parent)

    def size(self, team_id: str, sha256: str) -> int | None:
        with storage_failures(), suppress(FileNotFoundError):
            return obstore.head(self._store, _path(team_id, sha256))["size"]
        return None

    def read(self, team_id: str, sha256: str) -> bytes:
        with storage_failures():
            return bytes(obstore.get(self._store, _path(team_id, sha256)).bytes())

    def open(self, team_id: str, sha256: str) -> tuple[int, Iterator[bytes]]:
        """The blob's size and its content in chunks."""
        with storage_failures():
            found = obstore.get(self._store, _path(team_id, sha256))
            return found.meta["size"], map(bytes, found.stream(min_chunk_size=MIB))

    async def check(self) -> None:
        """Raise Unavailable unless the store answers."""
        await asyncio.to_thread(self.size, "readiness", "probe")


def _path(team_id: str, sha256: str) -> str:
    return f"{team_id}/{sha256[:2]}/{sha256}"


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def storage_failures() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        log.error("File storage failed: %s", error)
        raise Unavailable("The server cannot use its file storage just now. Keep your copy, and try again.") from None
