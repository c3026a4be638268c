"""Run a command's body against the server that the environment chooses."""

import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from housecall.client.server import Server

Value = TypeVar("Value")


def connected(body: Callable[["Server"], Awaitable[Value]], *, lasting: bool = False) -> Value:
    import asyncio

    from housecall.client.connect import connect
    from housecall.system.files import find_home

    async def run() -> Value:
        async with connect(find_home(), os.environ, lasting=lasting) as server:
            return await body(server)

    return asyncio.run(run())
