"""Run the app under uvicorn, behind an optional reverse proxy, without uvicorn's fixed sleeps or signal handlers."""

import asyncio
import errno
import logging
import re
import socket
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

import uvicorn
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from housecall_server.app.factory import create_app
from housecall_server.core.errors import StartupError
from housecall_server.core.settings import Settings
from housecall_server.services import Services


def behind_proxy(app: ASGIApp, settings: Settings) -> ASGIApp:
    if settings.public_url:
        app = _UnderPrefix(app, settings.path_prefix)
    if settings.trusted_proxies:
        # uvicorn and Starlette each have their own names for the same ASGI types.
        app = ProxyHeadersMiddleware(app, list(map(str, settings.trusted_proxies)))  # type: ignore[arg-type,assignment]
    return app


def check_prefix(app: FastAPI, prefix: str) -> None:
    """Refuse a prefix that starts one of the server's own paths, since requests arrive both with and without it."""
    wanted = prefix.split("/")
    for route in iter_route_contexts(app.routes) if prefix else ():
        start = "/".join((route.path_format or "").split("/")[: len(wanted)])
        if re.fullmatch(re.sub(r"\\\{\w+\\\}", "[^/]+", re.escape(start)), prefix):
            raise StartupError(
                f"HOUSECALL_PUBLIC_URL is not valid: {prefix} is one of the server's own paths. "
                "Choose another, such as /housecall."
            )


class _UnderPrefix:
    """Accepts paths with or without the public prefix. A proxy may strip it, and local clients never send it."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app = app
        self._prefix = prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Strip a trailing slash here: the router would redirect to its internal address, not the public one.
        path = scope["path"].rstrip("/")
        if f"{path}/".startswith(f"{self._prefix}/"):
            path = path.removeprefix(self._prefix)
        scope["root_path"], scope["path"] = self._prefix, self._prefix + (path or "/")
        await self._app(scope, receive, send)


log = logging.getLogger(__name__)

# Longer than clients and proxies keep an idle connection. Otherwise a request could arrive as it is closed.
_KEEP_ALIVE_SECONDS = 75
_BACKLOG = 2048


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError, TypeError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise StartupError(f"Port {port} on {host} is in use. Stop what uses it, or pass another --port.") from None
        reason = getattr(error, "strerror", None) or error
        raise StartupError(f"Cannot listen on {host}, port {port}: {reason}. Check --host and --port.") from None


def address_of(listener: socket.socket) -> str:
    """Return the URL at which a client on this machine reaches the listener."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _with_logs_and_metrics(app: FastAPI, services: Services) -> ASGIApp:
    from housecall_server.api.health import metrics_of
    from housecall_server.operations.requests import RequestLogger

    check_prefix(app, services.settings.path_prefix)
    return RequestLogger(behind_proxy(app, services.settings), app, services.settings, metrics_of(app))


class HttpServer(uvicorn.Server):
    """A uvicorn server that runs once. `stop` may be called from any thread, or from a signal handler.

    An `embedded` server builds routes on demand, does not time or log requests, and stops without draining.
    """

    def __init__(self, services: Services, listener: socket.socket, *, embedded: bool = False) -> None:
        self._app = app = create_app(services, lazily=embedded)
        super().__init__(
            uvicorn.Config(
                behind_proxy(app, services.settings) if embedded else _with_logs_and_metrics(app, services),
                proxy_headers=False,
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                backlog=_BACKLOG,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            )
        )
        self._services = services
        self._listener = listener
        self._drain_seconds = 0 if embedded else services.settings.drain_seconds
        self._on_ready: Callable[[], None] = lambda: None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stopping = asyncio.Event()
        self._background: list[asyncio.Task[None]] = []

    def run_until_stopped(self, on_ready: Callable[[], None]) -> None:
        self._on_ready = on_ready
        with asyncio.Runner(loop_factory=self.config.get_loop_factory()) as runner:
            try:
                runner.run(self.serve([self._listener]))
            finally:
                # Close it while the loop is still open, because a transaction that is ending will signal the loop.
                self._services.db.close()

    def stop(self) -> None:
        """Become unready, and keep serving for the drain period. A second call stops at once."""
        self.should_exit = self._app.state.stopping or not self._drain_seconds
        self._app.state.stopping = True
        if self._loop:
            with suppress(RuntimeError):  # it has stopped already
                self._loop.call_soon_threadsafe(self._stopping.set)

    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        """Install no signal handlers. uvicorn's would set sse-starlette's exit flag for the whole process."""
        yield

    async def main_loop(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop.set_exception_handler(
            lambda _, context: log.error("%s", context["message"], exc_info=context.get("exception"))
        )
        self._background = [asyncio.create_task(loop.run(self._services.signals)) for loop in self._services.loops]
        self._on_ready()
        await self._tick_until(lambda: self._app.state.stopping)
        log.info("Stopping.")
        self._loop.call_later(self._drain_seconds, self.stop)
        await self._tick_until(lambda: self.should_exit)

    async def _tick_until(self, done: Callable[[], bool]) -> None:
        # A tick keeps the Date header current.
        while not (await self.on_tick(0) or done()):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), 1)
            self._stopping.clear()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        services = self._services
        for server in self.servers:
            server.close()
        services.signals.close()
        services.connections.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()
        if tasks := {*self.server_state.tasks, *self._background}:
            await asyncio.wait(tasks, timeout=services.settings.shutdown_seconds)
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        # Let the aborted requests notice the abort, and record that their clients have left.
        if tasks := set(self.server_state.tasks):
            await asyncio.wait(tasks, timeout=services.settings.shutdown_seconds)
        try:
            await asyncio.wait_for(services.presence.step(), services.settings.shutdown_seconds)
        except Exception as error:
            why = str(error) or "the database did not answer"
            log.warning("Could not record who has left; their presence will lapse instead: %s", why)
