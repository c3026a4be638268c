"""Keeps the server's copy of assert-ai's files up to date."""

import asyncio
from collections.abc import Callable
from functools import partial

from housecall.device.lease import Lease
from housecall.device.uploads import first_bytes, upload
from housecall.harness.copies import redacted_copy
from housecall.harness.folder import Folder


class HarnessUploads:
    def __init__(self, lease: Lease, folder: Folder, redact: Callable[[str], str]) -> None:
        self._lease = lease
        self._folder = folder
        self._redact = redact
        self._uploaded: dict[str, tuple[int, int]] = {}

    async def sync(self) -> None:
        """Upload, redacted, each file that has changed."""
        for name, stamp in self._folder.stamps().items():
            if self._uploaded.get(name) == stamp:
                continue
            if copy := await asyncio.to_thread(redacted_copy, self._folder, name, self._redact):
                await upload(self._lease, name, copy.size, copy.sha256, partial(first_bytes, copy.path, copy.size))
                self._uploaded[name] = stamp
