"""Take signals over for the length of a block."""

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
