"""Standard streams that are closed, or whose terminal has gone, lead to the null device."""

import os
from collections.abc import Iterable
from pathlib import Path

_STANDARD = (0, 1, 2)


def fill_closed() -> None:
    """Or the next file or socket would take the number, and get what is printed. uvloop aborts when it closes one."""
    for descriptor in _STANDARD:
        try:
            os.fstat(descriptor)
        except OSError:
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)


def terminals() -> set[int]:
    return set(filter(os.isatty, _STANDARD))


def silence(descriptors: Iterable[int]) -> None:
    with Path(os.devnull).open("r+b") as null:
        for descriptor in descriptors:
            os.dup2(null.fileno(), descriptor)
