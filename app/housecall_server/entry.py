"""The only module of the server that the command line imports."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from housecall.protocol.base import Name
from housecall.protocol.limits import MAX_NAME_CHARS
from housecall.protocol.people import ROLES
from housecall_server.app import create_services
from housecall_server.artifacts.blobs import Blobs
from housecall_server.auth import keys
from housecall_server.db import schema
from housecall_server.db.engines import resolve_url
from housecall_server.errors import StartupError
from housecall_server.home import local_key, setting_up
from housecall_server.hosting import Host, address_of, listen
from housecall_server.settings import Settings, load_settings

__all__ = ["LocalAccess", "StartupError", "create_key", "embedded", "migrate", "serve"]

_LOGGERS = ("housecall_server", "uvicorn", "sse_starlette", "sqlalchemy", "psycopg")


class LocalAccess(NamedTuple):
    """Where the server listens, and an admin key of the team "local"."""

    url: str
    api_key: str


@contextmanager
def embedded(home: Path, settings: Settings | None = None) -> Iterator[LocalAccess]:
    """A server on a thread and a free loopback port. It prints nothing: its errors go to server.log in the home."""
    host, access = _prepare(home, settings or load_settings(), "127.0.0.1", 0)
    ready: Future[None] = Future()

    def run() -> None:
        try:
            host.run_until_stopped(lambda: ready.set_result(None))
        except BaseException as error:
            logging.getLogger(__name__).exception("The server stopped.")
            if not ready.done():
                ready.set_exception(StartupError(f"The server did not start: {error}. See {home / 'server.log'}."))

    thread = threading.Thread(target=run, name="housecall-server", daemon=True)
    with _logging_to(logging.FileHandler(home / "server.log", encoding="utf-8", delay=True)):
        thread.start()
        try:
            ready.result()
            yield access
        finally:
            host.stop()
            thread.join()


def serve(home: Path, host: str, port: int, on_ready: Callable[[LocalAccess], None]) -> None:
    """Serve until SIGTERM or SIGINT, then return. Errors go to stderr."""
    server, access = _prepare(home, load_settings(), host, port)
    previous = {number: signal.signal(number, lambda *_: server.stop()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with _logging_to(logging.StreamHandler()):
            server.run_until_stopped(lambda: on_ready(access))
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def create_key(home: Path, team: str | None, role: str) -> str:
    """A new API key of the team, which is made if it is new. By default, the local one."""
    if role not in ROLES:
        raise StartupError(f"That is not a role. Use one of: {', '.join(ROLES)}.")
    try:
        name = keys.LOCAL_TEAM if team is None else TypeAdapter(Name).validate_python(team)
    except ValidationError:
        raise StartupError(f"A team's name is one line of 1 to {MAX_NAME_CHARS} characters. Choose another.") from None
    with setting_up(home, resolve_url(load_settings().database_url, home)) as db:
        schema.upgrade(db)
        return keys.create_key(db, keys.ensure_team(db, name), role)


def migrate(home: Path) -> str:
    """Bring the database to today's schema, and say what was done."""
    with setting_up(home, resolve_url(load_settings().database_url, home)) as db:
        return schema.upgrade(db)


def _prepare(home: Path, settings: Settings, host: str, port: int) -> tuple[Host, LocalAccess]:
    url = resolve_url(settings.database_url, home)
    listener = listen(host, port)
    try:
        with setting_up(home, url) as db:
            schema.upgrade(db)
            key = local_key(db, home)
        services = create_services(settings, url, Blobs(settings.storage_url, home))
        return Host(services, listener), LocalAccess(address_of(listener), key)
    except BaseException:
        listener.close()
        raise


@contextmanager
def _logging_to(handler: logging.Handler) -> Iterator[None]:
    handler.setLevel(logging.WARNING)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
        handler.close()
