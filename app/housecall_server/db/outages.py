"""Tell a database that is away, full or read-only from a statement that is wrong, and remember when it last was."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError, OperationalError

# A small write may still fit where a large one did not. Too low, and /readyz flaps; too high, and it lags a repair.
FULL_SECONDS = 10

_FULL = ("53100", "SQLITE_FULL")
# PostgreSQL: the connection, a read-only standby, resources, a shutdown, and I/O.
_OUTAGES = ("08", "25006", "53", "57P", "58")
_OUTAGES_OF_SQLITE = tuple(f"SQLITE_{name}" for name in ("FULL", "IOERR", "READONLY", "CANTOPEN", "CORRUPT", "NOTADB"))


def is_full(error: DBAPIError) -> bool:
    return _code(error) in _FULL


def _code(error: DBAPIError) -> str:
    return str(getattr(error.orig, "sqlstate", None) or getattr(error.orig, "sqlite_errorname", ""))


class Outages:
    def __init__(self) -> None:
        # On the wall clock, as leases are.
        self.last_at = 0.0
        self._full_at = -math.inf
        self._refusal: tuple[float, BaseException] | None = None

    @property
    def is_full(self) -> bool:
        return time.monotonic() - self._full_at < FULL_SECONDS

    @contextmanager
    def transaction(self, engine: Engine, asked_at: float) -> Iterator[Connection]:
        with self._connect(engine, asked_at) as db:
            try:
                with db.begin():
                    yield db
            except DBAPIError as error:
                if not (error.connection_invalidated or _code(error).startswith(_OUTAGES + _OUTAGES_OF_SQLITE)):
                    raise
                self.last_at = time.time()
                if is_full(error):
                    self._full_at = time.monotonic()
                else:
                    # After a failover, only a new connection reaches the new primary.
                    db.invalidate()
                raise OperationalError(None, None, error.orig or error) from None

    def _connect(self, engine: Engine, asked_at: float) -> Connection:
        """Whoever queued behind a connection that failed shares its fate, or each would wait out a timeout in turn."""
        if self._refusal and asked_at < self._refusal[0]:
            raise OperationalError(None, None, self._refusal[1])
        try:
            return engine.connect()
        except DBAPIError as error:
            self.last_at, self._refusal = time.time(), (time.monotonic(), error.orig or error)
            raise OperationalError(None, None, error.orig or error) from None
