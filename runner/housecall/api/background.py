"""Housecall's work on a thread and a loop of its own, so that neither the caller's loop nor its functions stall it."""

import asyncio
import atexit
import gc
import signal
import threading
from collections.abc import Callable, Collection, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Generic, TypeVar

from housecall.api.progress import StderrProgress
from housecall.system.descriptors import raise_open_file_limit
from housecall.system.processes.python.in_process import InProcessFunctions
from housecall.system.signals import handling
from housecall.system.waiting import unless

Value = TypeVar("Value")

# It is given the place for the user's functions, and an event after which it should start nothing new.
Work = Callable[[InProcessFunctions, asyncio.Event], Coroutine[Any, Any, Value]]

# How long the loop of async functions may take to stop. Only one that a function blocks needs more.
_LOOP_STOP_SECONDS = 1.0


class Stopped(Exception):
    """The work was ended before it had a value."""


class BackgroundWork(Generic[Value]):
    """One piece of work, done once. `drain` and `abort` may be called from any thread, or from a signal handler."""

    def __init__(self, work: Work[Value]) -> None:
        self._work = work
        self._loop = asyncio.new_event_loop()
        self._draining = asyncio.Event()
        self._aborted: asyncio.Future[str] = self._loop.create_future()
        self._outcome: Future[Value] = Future()
        self.signals: list[int] = []

    def wait(self, signals: Collection[int], patience: float | None) -> Value:
        """The first signal drains the work, and a second, or the end of `patience`, aborts it."""
        with _spare_loop() as loop, self._handling(signals, patience):
            thread = self._start(loop)
            try:
                while not self._outcome.done():
                    thread.join(0.2)  # in steps, or a signal that another thread received would not be handled
            finally:
                # Also after an exception from someone else's signal handler, such as a test's time limit.
                self.abort()
                thread.join()
        return self._outcome.result()

    async def wait_async(self) -> Value:
        """Async functions run on the caller's loop. Being cancelled aborts the work, and waits until it has ended."""
        thread = self._start(asyncio.get_running_loop())
        outcome = asyncio.wrap_future(self._outcome)
        try:
            await asyncio.wait([outcome])
        finally:
            self.abort()
            while not outcome.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([outcome])
            outcome.exception()
            thread.join()
        return outcome.result()

    def drain(self) -> None:
        self._soon(self._draining.set)

    def abort(self) -> None:
        self._soon(lambda: None if self._aborted.done() else self._aborted.set_result("aborted"))

    def _soon(self, action: Callable[..., object], *args: object) -> None:
        with suppress(RuntimeError):  # it has ended already
            self._loop.call_soon_threadsafe(action, *args)

    def _start(self, users_loop: asyncio.AbstractEventLoop) -> threading.Thread:
        functions = InProcessFunctions(users_loop, StderrProgress().say)
        thread = threading.Thread(target=self._run, args=(functions,), name="housecall", daemon=True)
        thread.start()
        return thread

    def _run(self, functions: InProcessFunctions) -> None:
        try:
            raise_open_file_limit()
            with _collector_as_found(), asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                value = runner.run(self._main(functions))
        except BaseException as error:
            self._outcome.set_exception(error)
        else:
            self._outcome.set_result(value)

    async def _main(self, functions: InProcessFunctions) -> Value:
        try:
            return await unless(self._aborted, self._work(functions, self._draining), Stopped)
        finally:
            await functions.close()

    def _handling(self, signals: Collection[int], patience: float | None) -> AbstractContextManager[None]:
        def received(number: int, frame: object) -> None:
            self.signals.append(number)
            if len(self.signals) > 1:
                self.abort()
                return
            self.drain()
            self._soon(StderrProgress().say, "Stopping after the trials in flight. Press Ctrl-C again to abort them.")
            if patience is not None:
                self._soon(self._loop.call_later, patience, self.abort)

        is_main = threading.current_thread() is threading.main_thread()
        ours = [number for number in signals if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)]
        return handling(ours, received)


@contextmanager
def _collector_as_found() -> Iterator[None]:
    """Starting a server freezes the collector, which in the user's process would keep their garbage for ever."""
    enabled, frozen = gc.isenabled(), gc.get_freeze_count()
    try:
        yield
    finally:
        if gc.get_freeze_count() > frozen:
            gc.unfreeze()
        if not enabled:
            gc.disable()


_idle_loops: list[asyncio.AbstractEventLoop] = []


@contextmanager
def _spare_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """It runs only during the block, and is used again, so that a client that is bound to it outlives one call."""
    try:
        loop = _idle_loops.pop()
    except IndexError:
        loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="housecall-async", daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join(_LOOP_STOP_SECONDS)
        if not thread.is_alive():
            _idle_loops.append(loop)


@atexit.register
def _close_idle_loops() -> None:
    while _idle_loops:
        _idle_loops.pop().close()
