"""Run a check's own computation under a time limit, without holding up the other trials."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import regex

T = TypeVar("T")

# Nearly all work ends within this, and so needs no thread. Higher, and heartbeats and answers wait behind it.
ON_LOOP_SECONDS = 0.005
# Lower, and a sound pattern on a long answer is left ungraded; higher, and a runaway one costs more on each trial.
LIMIT_SECONDS = 2.0

# One thread: the regex library counts the whole process's CPU time, so searches side by side would shorten each
# other's limit. Not the loop's own pool, where name look-ups would queue behind them.
_SLOW_WORK = ThreadPoolExecutor(max_workers=1, thread_name_prefix="slow-check")


class Deadline:
    def __init__(self, seconds: float, on_loop: bool = False) -> None:
        self._end = time.monotonic() + seconds
        self._on_loop = on_loop

    def remaining(self) -> float:
        """Raises TimeoutError once nothing remains."""
        if (seconds := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds

    def search(self, pattern: "regex.Pattern[str]", text: str) -> "regex.Match[str] | None":
        return pattern.search(text, timeout=self.remaining(), concurrent=not self._on_loop)


async def within_limit(work: Callable[[Deadline], T]) -> T:
    """`work` may be started twice, and must consult its deadline as it goes. Raises TimeoutError."""
    try:
        return work(Deadline(ON_LOOP_SECONDS, on_loop=True))
    except TimeoutError:
        return await asyncio.get_running_loop().run_in_executor(_SLOW_WORK, lambda: work(Deadline(LIMIT_SECONDS)))
