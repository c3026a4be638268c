"""The official MCP server for a run's worlds, fed with aiohttp's requests."""

import asyncio
from collections.abc import MutableMapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from aiohttp import web
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings

from housecall.worlds.live import LiveWorld, Template

_WORLD = "housecall.world"
_LOOPBACK = ["127.0.0.1:*", "localhost:*"]


class McpEndpoint:
    """It keeps no sessions: each request carries its trial's world, so none can reach another's."""

    def __init__(self, template: Template) -> None:
        self._tools = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.input_schema,
                annotations=types.ToolAnnotations(read_only_hint=action.type in ("get", "list", "search")),
            )
            for tool, action in zip(template.tools, template.actions.values(), strict=True)
        ]
        schemas = {tool.name: tool.input_schema for tool in template.tools}
        server: Server[Any] = Server(
            template.world.name,
            version="1",
            instructions=template.instructions,
            get_tool_input_schema=schemas.get,
            on_list_tools=self._list,
            on_call_tool=self._call,
        )
        # Its spans would go to the tracer of an agent in this process, and count each tool call twice.
        server.middleware.clear()
        security = TransportSecuritySettings(
            allowed_hosts=_LOOPBACK, allowed_origins=[f"http://{host}" for host in _LOOPBACK]
        )
        self._manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, security_settings=security
        )

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._manager.run()

    async def answer(self, request: web.BaseRequest, body: bytes, world: LiveWorld) -> web.Response:
        """Pass one request through the server's ASGI interface. A world sends no notifications, so nothing streams."""
        scope = {
            "type": "http",
            "method": request.method,
            "scheme": "http",
            "path": "/mcp",
            "query_string": b"",
            "headers": [(name.lower(), value) for name, value in request.raw_headers],
            _WORLD: world,
        }
        incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": body, "more_body": False})
        response, chunks = web.Response(), []

        async def send(message: MutableMapping[str, Any]) -> None:
            if message["type"] == "http.response.start":
                response.set_status(message["status"])
                response.headers.extend((name.decode(), value.decode()) for name, value in message["headers"])
            else:
                chunks.append(message.get("body", b""))

        await self._manager.handle_request(scope, incoming.get, send)
        response.body = b"".join(chunks)
        return response

    async def _list(self, _: ServerRequestContext[Any], __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self._tools)

    async def _call(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        assert context.request is not None
        reply = context.request.scope[_WORLD].reply(params.name, params.arguments)
        text = types.TextContent(type="text", text=reply.body.decode())
        return types.CallToolResult(content=[text], is_error=reply.refused is not None)
