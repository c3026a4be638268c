"""Read one of the server's event streams, over one connection."""

import asyncio
from collections.abc import Callable

from housecall.device.server import Server, Unavailable
from housecall.net.client import BodyTooLarge
from housecall.net.sse import Event, EventParser
from housecall.protocol.limits import MAX_REQUEST_BYTES


class Silent(Unavailable):
    """The stream carried nothing, not even a ping, for too long."""


async def read_events(
    server: Server,
    path: str,
    receive: Callable[[Event], None],
    quiet_seconds: Callable[[], float],
    last_id: str | None = None,
) -> None:
    """Pass each event to `receive`, and return when the server ends the stream."""
    parser = EventParser(MAX_REQUEST_BYTES)
    # Compression holds events back.
    headers = {"Accept": "text/event-stream", "Accept-Encoding": "identity"}
    if last_id:
        headers["Last-Event-ID"] = last_id
    try:
        async with (
            asyncio.timeout(quiet_seconds()) as quiet,
            server.open("GET", path, headers=headers, seconds=None) as response,
        ):
            async for chunk in response.content.iter_any():
                for event in parser.feed(chunk):
                    receive(event)
                if not quiet.expired():
                    quiet.reschedule(asyncio.get_running_loop().time() + quiet_seconds())
    except TimeoutError:
        raise Silent(f"The stream from {server.url} went silent.") from None
    except BodyTooLarge:
        raise Unavailable(f"The stream from {server.url} carried an event that is too large.") from None
