"""The one retry policy: bounded, jittered, and obedient to Retry-After."""

import math
import random
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar

import tenacity

Value = TypeVar("Value")


class TryAgain(Exception):
    """A passing failure. `error` is what the caller sees if no retry is left."""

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
    longest_retry_after: float = 60  # a server that asks for more means "not in this run"

    def backoff(self, failures: int) -> float:
        return min(self.longest_wait, self.first_wait * 2.0 ** min(failures - 1, 20)) * random.uniform(0.5, 1)

    async def run(self, attempt: Callable[[], Awaitable[Value]]) -> Value:
        """Call `attempt` until it returns, raises anything but TryAgain, or the retries are used up."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(TryAgain), wait=self._wait, stop=self._stop, reraise=True
        )
        try:
            async for trying in retrying:
                with trying:
                    return await attempt()
        except TryAgain as last:
            raise last.error from None
        raise AssertionError("tenacity ends by returning or raising")

    def _wait(self, state: tenacity.RetryCallState) -> float:
        asked = _asked_wait(state)
        return self.backoff(state.attempt_number) if asked is None else max(asked, self.first_wait / 2)

    def _stop(self, state: tenacity.RetryCallState) -> bool:
        return (
            (self.count is not None and state.attempt_number > self.count)
            or (_asked_wait(state) or 0) > self.longest_retry_after
            or (state.seconds_since_start or 0) + state.upcoming_sleep > self.within
        )


def _asked_wait(state: tenacity.RetryCallState) -> float | None:
    error = state.outcome.exception() if state.outcome else None
    return error.after if isinstance(error, TryAgain) else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response asks us to wait, if it says so intelligibly."""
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
