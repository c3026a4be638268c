"""Keep Python's cycle collector out of the loading of a suite."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Cases hold no cycles, and each pass over those read so far makes a long file slower for each row."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
