"""Tell an agent that was never reached from one that fails some cases."""

import asyncio
import math
from collections.abc import Awaitable, Callable

from housecall.protocol.suite.http_target import HttpTarget

# An agent may answer one case with 403 or 404. Higher, and a wrong token is tried more often.
_LEAST_TRIES = 3

# Finds a target that an agent understands, when it has understood none of the first calls.
DetectProtocol = Callable[[], Awaitable[HttpTarget | None]]


class Reachability:
    """Holds back trials that could not reach the agent until one does, or until every worker has failed to."""

    def __init__(self, workers: int) -> None:
        self.tries_each = math.ceil(_LEAST_TRIES / workers)
        self._undecided = workers
        self.reached = False
        self._settled = asyncio.Event()

    def succeeded(self) -> None:
        if not self._settled.is_set():
            self.reached = True
            self._settled.set()

    def left(self) -> None:
        """A worker will make no further call."""
        self._undecided -= 1
        if self._undecided <= 0:
            self._settled.set()

    async def anyone_succeeded(self) -> bool:
        if not self._settled.is_set():
            self.left()
            await self._settled.wait()
        return self.reached
