"""The retry policy: bounded, with jitter, and following Retry-After."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar

Value = TypeVar("Value")


class TryAgain(Exception):
    """A temporary failure. The caller sees `error` if no retry is left."""

    def __init__(self, error: Exception, after: float | None = None) -> None:
        super().__init__(str(error))
        self.error = error
        self.after = after


@dataclass(frozen=True)
class Retries:
    count: int | None  # None leaves the bound to `within`
    within: float = math.inf  # seconds in all
    first_wait: float = 0.5
    longest_wait: float = 8
    longest_retry_after: float = 60  # give up if the server asks for a longer wait

    def backoff(self, failures: int) -> float:
        return min(self.longest_wait, self.first_wait * 2.0 ** min(failures - 1, 20)) * random.uniform(0.5, 1)

    async def run(self, attempt: Callable[[], Awaitable[Value]]) -> Value:
        """Call `attempt` until it returns, raises anything but TryAgain, or the retries are used up."""
        # A plain loop, since tenacity's bookkeeping cost a twentieth of a run's CPU on calls that never failed.
        started, failures = time.monotonic(), 0
        while True:
            try:
                return await attempt()
            except TryAgain as passing:
                failures += 1
                asked = passing.after
                wait = self.backoff(failures) if asked is None else max(asked, self.first_wait / 2)
                if (
                    (self.count is not None and failures > self.count)
                    or (asked or 0) > self.longest_retry_after
                    or time.monotonic() - started + wait > self.within
                ):
                    raise passing.error from None
            await asyncio.sleep(wait)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response asks us to wait, or None if it has no valid header for that."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) * unit
        except ValueError:
            continue
        if math.isfinite(seconds):
            return max(seconds, 0)
    try:
        when = parsedate_to_datetime(headers.get("retry-after", ""))
    except (ValueError, OverflowError):
        return None
    return max((when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
