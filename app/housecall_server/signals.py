"""Wake-ups within one process. They only save time: whoever waits also polls the database."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

# Something changed that may let a runner take a run, or that a runner must be told.
DISPATCH = "dispatch"
# A runner or a watcher of this process has left.
DEPARTURE = "departure"
# A key or a sign-in may have ended.
ACCESS = "access"


def run_changed(run_pk: int) -> str:
    return f"run:{run_pk}"


def status_changed(run_pk: int) -> str:
    return f"status:{run_pk}"


class Listener:
    """Remembers a wake-up that came while its owner was busy."""

    def __init__(self) -> None:
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def wait(self, at_most: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(at_most):
                await self._woken.wait()
        self._woken.clear()


class Signals:
    def __init__(self) -> None:
        self._listeners: dict[str, set[Listener]] = {}
        self.closing = False

    @contextmanager
    def listen(self, *topics: str) -> Iterator[Listener]:
        listener = Listener()
        for topic in topics:
            self._listeners.setdefault(topic, set()).add(listener)
        try:
            yield listener
        finally:
            for topic in topics:
                self._listeners[topic].remove(listener)
                if not self._listeners[topic]:
                    del self._listeners[topic]

    def send(self, topics: Iterable[str]) -> None:
        for topic in topics:
            for listener in self._listeners.get(topic, ()):
                listener.wake()

    def close(self) -> None:
        """Wake everybody, to find that the server is stopping."""
        self.closing = True
        self.send(self._listeners)
