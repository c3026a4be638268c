"""Replies: JSON, pages, event streams, and holding a request open."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from pydantic import BaseModel
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import Response

from housecall.protocol.text import dump_json
from housecall_server.services import services_of

API_PREFIX = "/api/v1"


def reply(body: BaseModel | bytes) -> Response:
    return Response(body if isinstance(body, bytes) else dump_json(body), media_type="application/json")


def sse_event(name: str, data: bytes, event_id: int | None = None) -> bytes:
    """`data` is compact JSON, which holds no line break."""
    head = b"" if event_id is None else b"id: %d\n" % event_id
    return b"%sevent: %s\ndata: %s\n\n" % (head, name.encode(), data)


def event_stream(request: Request, events: AsyncIterator[bytes]) -> Response:
    settings = services_of(request).settings
    return EventSourceResponse(events, ping=settings.ping_seconds, send_timeout=settings.stall_seconds, sep="\n")


async def hold(request: Request, wait: Coroutine[Any, Any, None]) -> None:
    """Await `wait`, unless the client leaves first: the server does not cancel an ordinary route when it does."""

    async def client_left() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    tasks = [asyncio.create_task(wait), asyncio.create_task(client_left())]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in done:
        task.result()
