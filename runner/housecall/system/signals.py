"""Take over signals for a block, and notice that this process was stopped."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

STOPS = (signal.SIGINT, signal.SIGTERM)


def hangups() -> list[int]:
    """The signal of a terminal that is closed, unless it is ignored, as under nohup."""
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        return [signal.SIGHUP]
    return []


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Only on the main thread, unless there are no `numbers`."""
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, before in earlier.items():
            signal.signal(number, before)


def interruptible() -> AbstractContextManager[None]:
    """Around a prompt: an event loop's own handler would leave the first Ctrl-C unanswered until a line is typed."""
    return handling([signal.SIGINT], signal.default_int_handler)


_count = 0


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
