"""Life behind a reverse proxy: whose forwarded headers to believe, and the path under which the server is shown."""

import re

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from housecall_server.core.errors import StartupError
from housecall_server.core.settings import Settings


def behind_proxy(app: ASGIApp, settings: Settings) -> ASGIApp:
    if settings.public_url:
        app = _UnderPrefix(app, settings.path_prefix)
    if settings.trusted_proxies:
        # uvicorn and Starlette each have their own names for the same ASGI types.
        app = ProxyHeadersMiddleware(app, list(map(str, settings.trusted_proxies)))  # type: ignore[arg-type,assignment]
    return app


def check_prefix(app: FastAPI, prefix: str) -> None:
    """Requests come with the prefix or without, so it must not be how one of the server's own paths begins."""
    wanted = prefix.split("/")
    for route in iter_route_contexts(app.routes) if prefix else ():
        start = "/".join((route.path_format or "").split("/")[: len(wanted)])
        if re.fullmatch(re.sub(r"\\\{\w+\\\}", "[^/]+", re.escape(start)), prefix):
            raise StartupError(
                f"HOUSECALL_PUBLIC_URL is not valid: {prefix} is one of the server's own paths. "
                "Choose another, such as /housecall."
            )


class _UnderPrefix:
    """A proxy may pass the prefix on or cut it off, and probes and commands on this machine never send it."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app = app
        self._prefix = prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The router would answer a last slash with a redirect to the address that it sees, not the public one.
        path = scope["path"].rstrip("/")
        if f"{path}/".startswith(f"{self._prefix}/"):
            path = path.removeprefix(self._prefix)
        scope["root_path"], scope["path"] = self._prefix, self._prefix + (path or "/")
        await self._app(scope, receive, send)
