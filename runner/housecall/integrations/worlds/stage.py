"""A run's world: it hands each trial a fresh copy, and owns the one listener that serves them all."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Self

from housecall.integrations.worlds.built_in import resolve
from housecall.integrations.worlds.live import Addresses, LiveWorld, Template
from housecall.protocol.suite.worlds.world import WorldRef
from housecall.system.waiting import stop


class Stage:
    def __init__(self, world: WorldRef) -> None:
        self.world = resolve(world)
        self._template = Template(self.world)
        self._served: dict[str, LiveWorld] = {}
        self._secrets: dict[LiveWorld, str] = {}
        self._listener: tuple[asyncio.Task[None], asyncio.Future[str]] | None = None
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        if self._listener:
            await stop(self._listener[0])

    @contextmanager
    def fresh(self) -> Iterator[LiveWorld]:
        """The world as it was declared. Its `record()` can still be read after the block."""
        world = LiveWorld(self._template, self._publish)
        try:
            yield world
        finally:
            world.end()
            self._served.pop(self._secrets.pop(world, ""), None)

    async def _publish(self, world: LiveWorld) -> Addresses:
        if world.ended or self._closed:
            raise RuntimeError("this world's trial has ended, so it cannot be served")
        secret = self._secrets.setdefault(world, secrets.token_urlsafe(24))
        self._served[secret] = world
        origin = await self._origin()
        return Addresses(mcp_url=f"{origin}/{secret}/mcp", http_url=f"{origin}/{secret}/tools")

    async def _origin(self) -> str:
        # The listener has a task of its own, so that it outlives the trial that happened to start it.
        if self._listener is None:
            origin: asyncio.Future[str] = asyncio.get_running_loop().create_future()
            self._listener = asyncio.create_task(self._listen(origin)), origin
        task, origin = self._listener
        both: list[asyncio.Future[None] | asyncio.Future[str]] = [task, origin]
        await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()
        return origin.result()

    async def _listen(self, origin: asyncio.Future[str]) -> None:
        # Importing mcp takes about a second, for which heartbeats and other trials must not stand still.
        await asyncio.to_thread(import_module, "housecall.integrations.worlds.listener")
        from housecall.integrations.worlds.listener import listening

        async with listening(self._template, self._served) as url:
            origin.set_result(url)
            await asyncio.Event().wait()
