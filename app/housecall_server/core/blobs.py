"""The blob store: a folder or an S3 bucket, addressed by team and content hash."""

import asyncio
import hashlib
import logging
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

import obstore
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, S3Store

from housecall.protocol.limits import MIB
from housecall_server.core.durable_files import sync
from housecall_server.core.errors import StartupError, Unavailable

_ENDPOINTS = ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
_WORDS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")


def _check_aws_variables() -> None:
    """Refuse malformed AWS_* variables, at which the S3 client would panic."""
    for name in _ENDPOINTS:
        if name in os.environ and not _is_address(os.environ[name]):
            raise StartupError(
                f"{name} is not valid: must be an address such as https://s3.example.com or http://s3:8333. "
                "Correct it, or unset it to use AWS."
            )
    for name in _WORDS:
        if not re.fullmatch(r"[!-~]*", os.environ.get(name, "")):
            raise StartupError(f"{name} is not valid: must be one word of ASCII. Look for a line break at its end.")


def _is_address(value: str) -> bool:
    try:
        parts = urlsplit(value)
        return bool(re.fullmatch(r"https?://[\w.:/\[\]%~-]+", value, re.ASCII) and parts.hostname and parts.port != 0)
    except ValueError:
        return False


log = logging.getLogger(__name__)

_PROBES = "readiness"


class Blobs:
    """The blob store. Writes are atomic. Every method but `check` blocks, so call them on a thread."""

    def __init__(self, url: str | None, home: Path) -> None:
        self._store: ObjectStore
        try:
            if url is None:
                self._store = LocalStore(home / "blobs", mkdir=True)
            else:
                self._store = LocalStore.from_url(url, mkdir=True) if url.startswith("file:") else _bucket(url)
        except (BaseError, OSError, ValueError):
            raise StartupError(
                "The blob store cannot be opened. Set HOUSECALL_STORAGE_URL to a folder that can be written, "
                "as file:///path, or to s3://bucket/prefix."
            ) from None
        self._takes_writes = False

    def put(self, team_id: str, sha256: str, content: IO[bytes] | bytes) -> None:
        path = blob_path(team_id, sha256)
        with self._writing():
            # Each part in flight is 5 MiB in memory, and the default is twelve.
            obstore.put(self._store, path, content, max_concurrency=1)
            if isinstance(self._store, LocalStore) and self._store.prefix and os.name == "posix":
                # The row that refers to a blob survives a power cut, so the blob must too.
                file = Path(self._store.prefix, path)
                sync(file)
                sync(file.parent)

    def store(self, team_id: str, content: bytes) -> str:
        """Store the content, and return its hash."""
        sha256 = hashlib.sha256(content).hexdigest()
        self.put(team_id, sha256, content)
        return sha256

    def size(self, team_id: str, sha256: str) -> int | None:
        with storage_failures():
            with suppress(FileNotFoundError):
                return obstore.head(self._store, blob_path(team_id, sha256))["size"]
            self._find_bucket()
        return None

    def read(self, team_id: str, sha256: str) -> bytes:
        with storage_failures():
            return bytes(obstore.get(self._store, blob_path(team_id, sha256)).bytes())

    def open(self, team_id: str, sha256: str) -> tuple[int, Iterator[bytes]]:
        """Return the blob's size, and its content in chunks."""
        with storage_failures():
            found = obstore.get(self._store, blob_path(team_id, sha256))
            return found.meta["size"], _chunks(found)

    async def check(self) -> None:
        """Raise Unavailable unless the store accepts writes."""
        await asyncio.to_thread(self._probe)

    def _probe(self) -> None:
        with self._writing():
            # A bucket charges for each write and may keep every version, so write only until one succeeds.
            if self._takes_writes and not isinstance(self._store, LocalStore):
                self._find_bucket()
                return
            path = f"{_PROBES}/{secrets.token_hex(8)}"
            obstore.put(self._store, path, b"ready\n")
            obstore.delete(self._store, path)

    def _find_bucket(self) -> None:
        """Raise if the bucket is gone. A listing fails then, whereas a HEAD looks like a missing object."""
        obstore.list_with_delimiter(self._store, _PROBES)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with storage_failures():
                yield
        except Unavailable:
            self._takes_writes = False
            raise
        self._takes_writes = True


def _bucket(url: str) -> S3Store:
    """Open an S3 bucket. Its endpoint, region and credentials come from the AWS_* variables."""
    if not url.startswith("s3://"):
        raise ValueError("not a bucket")
    _check_aws_variables()
    endpoints = [value for name, value in os.environ.items() if name.startswith("AWS_ENDPOINT")]
    return S3Store.from_url(
        url,
        client_options={
            "allow_http": any(endpoint.startswith("http://") for endpoint in endpoints),
            "connect_timeout": timedelta(seconds=3),
            # Time out on silence, not on duration: a download is only as fast as its reader.
            "read_timeout": timedelta(seconds=30),
            "timeout": timedelta(hours=6),
        },
        # The runner retries anyway. With the default retries, each request would hold a thread for three minutes.
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=3)},
    )


def _chunks(found: "obstore.GetResult") -> Iterator[bytes]:
    with storage_failures():
        yield from map(bytes, found.stream(min_chunk_size=MIB))


def blob_path(team_id: str, sha256: str) -> str:
    return f"{team_id}/{sha256[:2]}/{sha256}"


@contextmanager
def storage_failures() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        log.error("File storage failed: %s", " ".join(str(error).partition("Debug source:")[0].split()))
        raise Unavailable("The server cannot use its file storage just now. Keep your copy, and try again.") from None
