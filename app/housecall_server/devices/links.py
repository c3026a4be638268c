"""The streams and long polls that runners have open on this process."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from housecall_server.devices.registry import Runner
from housecall_server.signals import DISPATCH, Signals


class Outgoing(NamedTuple):
    event: str
    data: bytes


class Link:
    """One connection's outbox. It stays small, since a runner is offered one run at a time."""

    def __init__(self, connection_id: str, runner: Runner) -> None:
        self.id = connection_id
        self.runner = runner
        self.closed = False
        # Set once the dispatcher has looked for work for this link, so that even a poll that will not wait gets it.
        self.considered = asyncio.Event()
        self._frames: list[Outgoing] = []
        self._ready = asyncio.Event()

    def send(self, frame: Outgoing) -> None:
        self._frames.append(frame)
        self._ready.set()

    def close(self) -> None:
        self.closed = True
        self.considered.set()
        self._ready.set()

    async def wait(self) -> None:
        """Until there is a frame to take, or the link is closed."""
        await self._ready.wait()

    def take(self) -> list[Outgoing]:
        frames, self._frames = self._frames, []
        if not self.closed:
            self._ready.clear()
        return frames


class Links:
    def __init__(self, signals: Signals) -> None:
        self._signals = signals
        self._links: dict[str, set[Link]] = {}  # by runner
        # Those that the dispatcher has yet to look at: new, closed, or of a runner to which something has happened.
        self.doubted: set[Link] = set()

    @contextmanager
    def open(self, connection_id: str, runner: Runner) -> Iterator[Link]:
        link = Link(connection_id, runner)
        if self._signals.closing:
            link.close()
        self._links.setdefault(runner.id, set()).add(link)
        self.doubt(runner.id)
        self._signals.send([DISPATCH])
        try:
            yield link
        finally:
            link.close()
            self.doubted.add(link)
            self._links[runner.id].remove(link)
            if not self._links[runner.id]:
                del self._links[runner.id]

    def doubt(self, runner_id: str) -> None:
        self.doubted.update(self._links.get(runner_id, ()))

    def current(self) -> list[Link]:
        return [link for links in self._links.values() for link in links if not link.closed]

    def close(self) -> None:
        for link in self.current():
            link.close()
