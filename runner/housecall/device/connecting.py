"""A connection to the server that is made only when it is first needed."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path

from housecall.device.connect import connect
from housecall.device.server import Server

Connecting = Callable[[], Awaitable[Server]]


def connecting(stack: AsyncExitStack, home: Path, env: Mapping[str, str]) -> Connecting:
    """Connects when it is first called, so that a mistake in a suite never waits for a server to start."""
    server: Server | None = None

    async def connected() -> Server:
        nonlocal server
        server = server or await stack.enter_async_context(connect(home, env))
        return server

    return connected


def already(server: Server) -> Connecting:
    return lambda: asyncio.sleep(0, server)
