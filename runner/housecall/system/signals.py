"""Handles signals for the length of a block, and counts how often this process was suspended."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

STOPS = (signal.SIGINT, signal.SIGTERM)

_count = 0


def hangups() -> list[int]:
    """SIGHUP, which a closed terminal sends. Empty on Windows, or if it is ignored, as under nohup."""
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        return [signal.SIGHUP]
    return []


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Use `handler` for these signals during the block. Call it on the main thread, unless `numbers` is empty."""
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, before in earlier.items():
            signal.signal(number, before)


def interruptible() -> AbstractContextManager[None]:
    """Let Ctrl-C interrupt a prompt at once. The event loop's handler would wait until a line is typed."""
    return handling([signal.SIGINT], signal.default_int_handler)


def noticing_pauses() -> AbstractContextManager[None]:
    numbers = []
    if sys.platform != "win32":
        numbers.append(signal.SIGCONT)
    return handling(numbers, _continued)


def pauses_so_far() -> int:
    return _count


def _continued(*_: object) -> None:
    global _count
    _count += 1
