"""A connection to the server that is made only when it is first needed."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path

from housecall.device.connect import connect, named_server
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


def has_no_server_yet(home: Path, env: Mapping[str, str]) -> bool:
    """Whether connecting would make a new database, in which nothing can have been saved."""
    kept = any((home / name).exists() for name in ("housecall.db", "server.json"))
    return not (kept or env.get("HOUSECALL_DATABASE_URL") or named_server(home, env))


def already(server: Server) -> Connecting:
    return lambda: asyncio.sleep(0, server)
