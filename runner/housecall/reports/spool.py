"""Results that several reports need, fetched once and kept on disk in between."""

import json
from collections.abc import AsyncIterator
from typing import IO, Any

from housecall.reports.trials import Pages


class Spool:
    """`pages` stands in for `source`. Readers take turns: `file` has one position."""

    def __init__(self, source: Pages, file: IO[bytes]) -> None:
        self._source, self._file = source, file
        self._offsets: dict[str, list[int]] = {}

    async def pages(self, run_id: str, *size: int, **filters: Any) -> AsyncIterator[list[Any]]:
        if filters or (size and run_id not in self._offsets):
            async for page in self._source(run_id, *size, **filters):
                yield page
        elif run_id in self._offsets:
            for offset in self._offsets[run_id]:
                self._file.seek(offset)
                yield json.loads(self._file.readline())
        else:
            offsets = []
            async for page in self._source(run_id):
                offsets.append(self._file.seek(0, 2))
                self._file.write(json.dumps(page).encode() + b"\n")
                yield page
            # Only now, so that a report which stopped early leaves no short list for the next.
            self._offsets[run_id] = offsets
