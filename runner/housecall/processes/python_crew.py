"""The children that serve one function: lent to one trial at a time, and added to only when trials have to wait."""

import asyncio
import os
from collections import deque
from dataclasses import dataclass

from housecall.processes.python_child import Launch, PythonChild, start_python

# How long a trial waits for a busy child before another is started. Too low, and a fast function is imported many
# times for nothing; too high, and a slow one runs below the suite's concurrency.
PATIENCE_SECONDS = 0.075

# After a further child failed to start, how long we make do with those we have. Too low, and a module that can be
# imported only once (it takes a port or a lock) is tried again and again; too high, and a hiccup slows the whole run.
MAKE_DO_SECONDS = 10.0

# Imports compete for the processor, so starting more at once would only make each of them late.
MAX_STARTING = max(4, os.cpu_count() or 1)


@dataclass(eq=False)
class _Waiter:
    child: asyncio.Future[PythonChild]
    overdue: bool


class Crew:
    def __init__(self, function: str, launch: Launch) -> None:
        self._function = function
        self._launch = launch
        self._loop = asyncio.get_running_loop()
        self._keepers: set[asyncio.Task[None]] = set()  # one for each child: starting, serving or being ended
        self._dismissals: dict[PythonChild, asyncio.Event] = {}
        self._idle: list[PythonChild] = []
        self._waiters: deque[_Waiter] = deque()
        self._starting = 0
        self._ceiling = 0
        self._ceiling_until = 0.0
        self._closed = False

    async def take(self) -> PythonChild:
        """A child for the caller alone, until `give_back`. Raises CannotStart or CannotLoad."""
        while self._idle:
            if (child := self._idle.pop()).usable:
                return child
            self.give_back(child)
        waiter = _Waiter(self._loop.create_future(), overdue=not self._dismissals)
        self._waiters.append(waiter)
        timer = self._loop.call_later(PATIENCE_SECONDS, self._lose_patience, waiter)
        self._grow()
        try:
            return await waiter.child
        except asyncio.CancelledError:
            if waiter in self._waiters:
                self._waiters.remove(waiter)
            elif not waiter.child.cancelled() and waiter.child.exception() is None:
                self.give_back(waiter.child.result())
            raise
        finally:
            timer.cancel()

    def give_back(self, child: PythonChild) -> None:
        if not child.usable:
            if dismissal := self._dismissals.pop(child, None):
                dismissal.set()
        elif waiter := self._next_waiter():
            waiter.child.set_result(child)
        else:
            self._idle.append(child)

    def close(self) -> list[asyncio.Task[None]]:
        """Begin to end every child. They are gone when the returned tasks are done."""
        self._closed = True
        while waiter := self._next_waiter():
            waiter.child.cancel()
        for keeper in self._keepers:
            keeper.cancel()
        return list(self._keepers)

    def _next_waiter(self) -> _Waiter | None:
        while self._waiters:
            if not (waiter := self._waiters.popleft()).child.done():
                return waiter
        return None

    def _lose_patience(self, waiter: _Waiter) -> None:
        waiter.overdue = True
        self._grow()

    def _grow(self) -> None:
        wanted = min(MAX_STARTING, sum(waiter.overdue for waiter in self._waiters))
        while self._starting < wanted and not self._closed:
            if self._loop.time() < self._ceiling_until and len(self._keepers) >= self._ceiling:
                return
            self._starting += 1
            keeper = self._loop.create_task(self._keep(alone=not self._keepers))
            self._keepers.add(keeper)
            keeper.add_done_callback(self._replace)

    def _replace(self, keeper: asyncio.Task[None]) -> None:
        self._keepers.discard(keeper)
        self._grow()

    async def _keep(self, *, alone: bool) -> None:
        """Own one child from its start to its end."""
        started = False
        try:
            async with start_python(self._function, self._launch) as child:
                started = True
                self._starting -= 1
                self._dismissals[child] = dismissal = asyncio.Event()
                self.give_back(child)
                self._grow()
                await dismissal.wait()
        except Exception as error:
            if started:
                raise
            self._failed_to_start(error, alone=alone and len(self._keepers) == 1)
        finally:
            if not started:
                self._starting -= 1

    def _failed_to_start(self, error: Exception, *, alone: bool) -> None:
        """Trials fail only if no child at all can start: beside others, this one may just have been crowded out."""
        self._ceiling = max(1, len(self._keepers) - 1)
        self._ceiling_until = self._loop.time() + MAKE_DO_SECONDS
        while alone and (waiter := self._next_waiter()):
            waiter.child.set_exception(error)
