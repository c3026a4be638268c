"""The request rate that all models of one provider share."""

import asyncio
import math
import time
from collections.abc import Callable


class Pace:
    """Spaces requests evenly, since providers enforce a limit by the minute over much shorter spans too."""

    def __init__(self) -> None:
        self._gap = 0.0
        self._last = -math.inf
        self._queue = asyncio.Lock()

    def limit(self, requests_per_minute: float) -> None:
        """The lowest rate that any model asks for holds for them all."""
        self._gap = max(self._gap, 60 / requests_per_minute)

    async def wait(self, check: Callable[[], None]) -> None:
        """Return when one request may go. `check` raises if it is no longer wanted, which frees its turn."""
        if not self._gap:
            check()
            self._last = time.monotonic()
            return
        async with self._queue:
            check()
            while (left := self._last + self._gap - time.monotonic()) > 0:
                await asyncio.sleep(left)
                check()
            self._last = time.monotonic()
