"""This process's file descriptors: how many it may open, and the three standard ones."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

# Children inherit the limit, and some close every possible descriptor as they start. macOS refuses more than 10,240.
_MOST = 10_240 if sys.platform == "darwin" else 2**20
_STANDARD = (0, 1, 2)


def raise_open_file_limit() -> None:
    """Raise the soft limit, which is often 1,024, or 256 on macOS. Each trial and each runner holds a socket."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MOST if hard == resource.RLIM_INFINITY else min(hard, _MOST)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def fill_closed() -> None:
    """Open /dev/null on any closed standard descriptor.

    Otherwise the next file or socket would take its number and receive what is printed, and uvloop aborts when it
    closes such a one.
    """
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
