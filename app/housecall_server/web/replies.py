"""Build replies (JSON, event streams and long polls), and read the query parameters of paged lists."""

import asyncio
import re
from collections.abc import AsyncIterator, Coroutine
from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel
from sse_starlette import EventSourceResponse

from housecall.protocol.limits import MAX_NAME_CHARS
from housecall.protocol.text import dump_json
from housecall_server.core.db.paging import MAX_PAGE_ITEMS, UnknownCursor
from housecall_server.runs.views import TeamScope
from housecall_server.services import services_of

API_PREFIX = "/api/v1"


def reply(body: BaseModel | bytes) -> Response:
    return Response(body if isinstance(body, bytes) else dump_json(body), media_type="application/json")


def sse_event(name: str, data: bytes, event_id: int | None = None) -> bytes:
    """Format a server-sent event. `data` is compact JSON, which holds no line break."""
    head = b"" if event_id is None else b"id: %d\n" % event_id
    return b"%sevent: %s\ndata: %s\n\n" % (head, name.encode(), data)


def event_stream(request: Request, events: AsyncIterator[bytes]) -> Response:
    settings = services_of(request).settings
    return EventSourceResponse(events, ping=settings.ping_seconds, send_timeout=settings.stall_seconds, sep="\n")


async def wait_unless_disconnected(request: Request, wait: Coroutine[Any, Any, None]) -> None:
    """Await `wait`, or return when the client disconnects. Starlette does not cancel a plain route by itself."""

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


def scope_of(request: Request, team_id: str) -> TeamScope:
    return TeamScope(team_id, services_of(request).settings.public_url or str(request.base_url).rstrip("/"))


PageSize = Annotated[int, Query(ge=1, le=MAX_PAGE_ITEMS)]
Word = Annotated[str | None, Query(max_length=MAX_NAME_CHARS)]

_POSITION = re.compile(r"[0-9]{1,10}")


def read_position(text: str | None, name: str = "cursor") -> int | None:
    """Parse the number in a cursor or an event id."""
    if not text:
        return None
    if not _POSITION.fullmatch(text) or int(text) >= 2**31:
        raise UnknownCursor(name)
    return int(text)
