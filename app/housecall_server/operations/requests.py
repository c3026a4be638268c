"""Give each request an id, a line in the log and a time in the metrics. Only `housecall serve` imports this.

Requests are labelled by route template only, because a path or query may hold a token and is unbounded.
"""

import ipaddress
import logging
import re
import secrets
import time
from http import HTTPMethod

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from housecall_server.core import tokens
from housecall_server.core.settings import Settings
from housecall_server.operations.logs import request_ids
from housecall_server.operations.metrics import Metrics

log = logging.getLogger(__name__)

_HEADER = b"x-request-id"
_REQUEST_ID = re.compile(rb"[\w-]{8,64}")
_RUN_ID = re.compile(r"[0-9a-z]{%d}" % len(tokens.new_id()))  # noqa: UP031
_METHODS = frozenset(map(str, HTTPMethod))
_PROBES = ("/healthz", "/readyz", "/metrics")
# nginx's status for a connection that closed before the reply.
_NO_ANSWER = 499


class RequestLogger:
    def __init__(self, app: ASGIApp, whole: FastAPI, settings: Settings, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics
        self._proxies = settings.trusted_proxies
        # Map each route to its full path. A route that is mounted twice counts under its first path.
        routes = reversed(list(iter_route_contexts(whole.routes)))
        self._templates = {id(route.original_route): route.path_format for route in routes}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_id, began = self._proxys_id(scope) or secrets.token_hex(8), time.perf_counter()
        # Never reset: the request's task ends with it, and uvicorn logs its exception only after this returns.
        request_ids.set(lambda: {"request_id": request_id, **_run_of(scope)})
        answered = False

        async def sending(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                message["headers"] = [*message.get("headers", ()), (_HEADER, request_id.encode())]
                # Record it when the reply starts, because a stream may not end for days.
                self._note(scope, message["status"], time.perf_counter() - began)
            await send(message)

        try:
            await self._app(scope, receive, sending)
        finally:
            if not answered:
                self._note(scope, _NO_ANSWER, time.perf_counter() - began)

    def _proxys_id(self, scope: Scope) -> str | None:
        if not (self._proxies and scope.get("client")):
            return None
        given = next((value for name, value in scope["headers"] if name == _HEADER), b"")
        if not _REQUEST_ID.fullmatch(given):
            return None
        peer = ipaddress.ip_address(scope["client"][0])
        return given.decode() if any(peer in network for network in self._proxies) else None

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        route = self._templates.get(id(scope.get("route"))) or "unknown"
        method = scope["method"] if scope["method"] in _METHODS else "OTHER"
        self._metrics.count_request(method, route, status, seconds)
        level = logging.DEBUG if status == 200 and route in _PROBES else logging.INFO
        if log.isEnabledFor(level):
            fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
            log.log(level, "%s %s %d", method, route, status, extra={"fields": fields | {"client": _client(scope)}})


def _run_of(scope: Scope) -> dict[str, str]:
    run_id = scope.get("path_params", {}).get("run_id", "")
    return {"run_id": run_id} if _RUN_ID.fullmatch(run_id) else {}


def _client(scope: Scope) -> str | None:
    """Return the client's IP address if it is valid. A forwarded header may hold any text."""
    try:
        return str(ipaddress.ip_address(scope["client"][0].partition("%")[0]))
    except (KeyError, TypeError, ValueError):
        return None
