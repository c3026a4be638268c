"""Notice that this process was stopped, as by Ctrl-Z. Its time limits run on meanwhile."""

import signal
import sys
from contextlib import AbstractContextManager

from housecall.signals import handling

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
