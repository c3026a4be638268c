"""Serve OTLP/HTTP on loopback.

It has a thread of its own, because an agent in our process may block the trials' loop while it exports.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from google.protobuf.wrappers_pb2 import StringValue

from housecall.errors import UsageError
from housecall.evidence.traces import otlp
from housecall.evidence.traces.otlp import Batch
from housecall.protocol.text import dump_json
from housecall.system.net.client import BodyTooLarge
from housecall.system.net.loopback import address_of, listen, read_request, serving

_READERS: dict[str, Callable[[bytes, str], Batch]] = {
    "/v1/traces": otlp.read_traces,
    "/v1/logs": otlp.read_logs,
    "/v1/metrics": lambda body, media_type: Batch(),  # taken, so that the exporter does not complain
}


@asynccontextmanager
async def listening(port: int, take: Callable[[Batch], None], lose: Callable[[str], None]) -> AsyncIterator[str]:
    """Yields the origin. `take` and `lose`, which is told why spans were refused, are called on the caller's loop."""
    try:
        listener = listen(port)
    except OSError as error:
        raise UsageError(
            f"Cannot receive traces on port {port}: {error.strerror.partition(' (')[0] if error.strerror else error}. "
            "Stop the program that has it, or choose another port."
        ) from None
    soon = asyncio.get_running_loop().call_soon_threadsafe
    handle = partial(_handle, take=lambda batch: soon(take, batch), lose=lambda why: soon(lose, why))
    loop, stop = asyncio.new_event_loop(), asyncio.Event()

    async def serve() -> None:
        async with serving(handle, listener, auto_decompress=False):
            await stop.wait()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(serve())

    origin = address_of(listener)
    thread = threading.Thread(target=run, name="otlp", daemon=True)
    thread.start()
    try:
        yield origin
    finally:
        loop.call_soon_threadsafe(stop.set)
        await asyncio.to_thread(thread.join)


async def _handle(
    request: web.BaseRequest, *, take: Callable[[Batch], object], lose: Callable[[str], object]
) -> web.Response:
    media_type = request.content_type
    if request.method != "POST" or request.path not in _READERS:
        return _status(404, "POST to /v1/traces or /v1/logs.", media_type)
    # A web page cannot send either type to another origin, so none can reach what follows.
    if media_type not in (otlp.PROTOBUF, otlp.JSON):
        return _status(415, f"Send {otlp.PROTOBUF} or {otlp.JSON}.", media_type)
    try:
        body = otlp.decompress(await _body(request), request.headers.get("Content-Encoding", "").lower())
        take(_READERS[request.path](body, media_type))
    except otlp.Unacceptable as refusal:
        if request.path == "/v1/traces":
            lose(f"A batch of spans {refusal}")
        return _status(refusal.status, f"The batch {refusal}", media_type)
    return web.Response(body=b"{}" if media_type == otlp.JSON else b"", content_type=media_type)


async def _body(request: web.BaseRequest) -> bytes:
    try:
        return await read_request(request, otlp.MAX_BATCH_BYTES)
    except BodyTooLarge:
        raise otlp.too_large() from None


def _status(status: int, message: str, media_type: str) -> web.Response:
    """A google.rpc.Status with only its message."""
    if media_type != otlp.PROTOBUF:
        return web.Response(status=status, body=dump_json({"message": message}), content_type=otlp.JSON)
    # That is one string as field 2, which saves depending on the package that defines it.
    body = b"\x12" + StringValue(value=message).SerializeToString()[1:]
    return web.Response(status=status, body=body, content_type=otlp.PROTOBUF)
