"""Serve each trial's world on loopback, under its own secret, as plain HTTP and as MCP."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from aiohttp import web

from housecall.net.client import BodyTooLarge
from housecall.net.loopback import address_of, listen, read_request, serving
from housecall.protocol.limits import MIB, describe_size
from housecall.protocol.text import dump_json, parse_json
from housecall.protocol.world_record import Refusal
from housecall.worlds.live import LiveWorld, Template
from housecall.worlds.mcp_endpoint import McpEndpoint

# Far above the limit on arguments, so that a call past that limit reaches the world and is logged.
MAX_BODY_BYTES = 4 * MIB

_STATUSES: dict[Refusal | None, int] = {
    None: 200,
    "unknown_tool": 404,
    "not_found": 404,
    "ended": 404,
    "conflict": 409,
    "guard": 409,
    "too_large": 413,
    "bad_arguments": 422,
    "step_limit": 403,  # not 429, which clients retry
}


@asynccontextmanager
async def listening(template: Template, worlds: Mapping[str, LiveWorld]) -> AsyncIterator[str]:
    """Yields the origin. `worlds` is looked at for each request, by secret."""
    mcp = McpEndpoint(template)
    listing = dump_json({"instructions": template.instructions, "tools": [tool._asdict() for tool in template.tools]})

    async def handle(request: web.BaseRequest) -> web.Response:
        secret, _, route = request.path.strip("/").partition("/")
        if (world := worlds.get(secret)) is None:
            return _error(404, "There is no world at this address. Each trial has its own, which ends with it.")
        try:
            body = await read_request(request, MAX_BODY_BYTES)
        except BodyTooLarge:
            return _error(413, f"The request is past the limit of {describe_size(MAX_BODY_BYTES)}. Send less.")
        if route == "mcp":
            return await mcp.answer(request, body, world)
        if (request.method, route) == ("GET", "tools"):
            return _json(200, listing)
        if request.method == "POST" and route.startswith("tools/"):
            reply = world.reply(route.removeprefix("tools/"), _arguments(body))
            return _json(_STATUSES[reply.refused], reply.body)
        return _error(404, "GET the world's address to list its tools, and POST JSON to that address plus /<tool>.")

    async with mcp.running(), serving(handle, listener := listen()):
        yield address_of(listener)


def _arguments(body: bytes) -> object:
    """What is not JSON goes to the world as text, to be refused and logged like any bad call."""
    try:
        return parse_json(body.strip() or b"{}")
    except ValueError:
        return body.decode(errors="replace")


def _error(status: int, message: str) -> web.Response:
    return _json(status, dump_json({"error": message}))


def _json(status: int, body: bytes) -> web.Response:
    return web.Response(status=status, body=body, content_type="application/json")
