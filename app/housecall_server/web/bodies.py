"""Request bodies: read under a limit, and parsed so that no input is a server error."""

import asyncio
from collections.abc import AsyncGenerator

from fastapi import Request

from housecall.protocol.limits import MIB
from housecall_server.core.errors import Refusal
from housecall_server.core.validation import Body, Limit, parse
from housecall_server.services import services_of

# A larger body is parsed on a thread, where it cannot hold up heartbeats. For a smaller one the hop costs more.
_INLINE_PARSE_BYTES = MIB


class Stalled(Refusal):
    status = 408


async def stream_body(request: Request, limit: Limit, *, framing: int = 0) -> AsyncGenerator[bytes, None]:
    """The body in chunks. A declared length past the limit is refused before any of it is read."""
    room = limit.size + framing
    declared = request.headers.get("content-length", "").lstrip("0")
    if declared.isdecimal() and int(declared) > room:
        raise limit.refusal()
    timeout = services_of(request).settings.stall_seconds
    body = request.stream()
    while True:
        try:
            async with asyncio.timeout(timeout):
                chunk = await anext(body, None)
        except TimeoutError:
            raise Stalled(f"No more of the body came for {timeout:g} s. Send the request again.") from None
        if chunk is None:
            return
        room -= len(chunk)
        if room < 0:
            raise limit.refusal()
        yield chunk


async def read_body(request: Request, limit: Limit) -> bytes:
    return b"".join([chunk async for chunk in stream_body(request, limit)])


async def read_json(request: Request, model: type[Body], limit: Limit | None = None) -> Body:
    limit = limit or Limit(
        services_of(request).settings.max_request_bytes,
        "one JSON request",
        "Send less at a time, or raise HOUSECALL_MAX_REQUEST_BYTES on the server.",
    )
    raw = await read_body(request, limit) or b"{}"
    if len(raw) > _INLINE_PARSE_BYTES:
        return await asyncio.to_thread(parse, raw, model)
    return parse(raw, model)
