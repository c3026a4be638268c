"""The event loop of the commands that execute trials."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

Value = TypeVar("Value")


def run_trials(work: Coroutine[Any, Any, Value]) -> Value:
    """As `asyncio.run`, on uvloop where the server has brought it: that takes a tenth off a run's CPU time."""
    with asyncio.Runner(loop_factory=_fastest_loop()) as runner:
        return runner.run(work)


def _fastest_loop() -> Callable[[], asyncio.AbstractEventLoop] | None:
    try:
        import uvloop
    except ImportError:
        return None
    return uvloop.new_event_loop
