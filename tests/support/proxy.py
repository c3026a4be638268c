"""A proxy in front of a test's own server, through which the test makes things go wrong."""

import aiohttp
from aiohttp import web

from tests.support.threaded import ThreadedServer


class Proxy(ThreadedServer):
    """`meddle(name, request, forward)` is async, and returns a response or None to let the request pass.

    `name` is the last part of the path, and `await forward()` gives the server's own response.
    """

    def __init__(self, upstream):
        self.upstream = upstream
        self.meddle = None
        self.seen = []  # (name, status), as the server answered
        self.sent = []  # the bodies that it was sent
        self._open = set()

    def routes(self, router):
        router.add_route("*", "/{path:.*}", self._handle)

    def cut_connections(self):
        for transport in list(self._open):
            self.loop.call_soon_threadsafe(transport.abort)

    def answered(self, name, status=200):
        return self.seen.count((name, status))

    async def _handle(self, request):
        name, transport = request.path.rpartition("/")[2], request.transport
        self._open.add(transport)
        try:
            body = await request.read()

            async def forward(stream=False):
                return await self._forward(name, request, body, stream)

            meddled = await self.meddle(name, request, forward) if self.meddle else None
            return await forward(stream=True) if meddled is None else meddled
        except aiohttp.ClientError:
            transport.abort()
            return bad_gateway()
        finally:
            self._open.discard(transport)

    async def _forward(self, name, request, body, stream):
        self.sent.append(body)
        dropped = ("content-length", "transfer-encoding", "connection", "expect")
        headers = {key: value for key, value in request.headers.items() if key.lower() not in dropped}
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as http,
            http.request(request.method, self.upstream + request.path_qs, headers=headers, data=body or None) as reply,
        ):
            self.seen.append((name, reply.status))
            kind = {"Content-Type": reply.headers.get("Content-Type", "text/plain")}
            if not (stream and reply.content_type == "text/event-stream"):
                return web.Response(status=reply.status, body=await reply.read(), headers=kind)
            response = web.StreamResponse(headers=kind)
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response


def bad_gateway():
    return web.Response(status=502, text="<html><h1>502 Bad Gateway</h1></html>", content_type="text/html")


def hang_up(request):
    request.transport.abort()
    return web.Response()
