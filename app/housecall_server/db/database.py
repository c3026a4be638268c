"""Transactions: plain functions of a connection, each run whole on a worker thread."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from sqlalchemy import URL, Connection, Row

from housecall_server.db.engines import READERS, open_engine, writer_count
from housecall_server.signals import Signals

Record: TypeAlias = Row[*tuple[Any, ...]]

P = ParamSpec("P")
T = TypeVar("T")

# Well below the number of parameters that either database takes in one statement.
_CHUNK = 5000


def chunks(items: Sequence[T], size: int = _CHUNK) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def announce(db: Connection, *topics: str) -> None:
    """Signal these topics if, and once, the transaction commits."""
    db.info.setdefault("topics", set()).update(topics)


class Database:
    """A transaction is never interrupted: if its caller is cancelled, it may still commit."""

    def __init__(self, url: URL, signals: Signals) -> None:
        self._signals = signals
        self._writing = open_engine(url, writes=True)
        self._reading = open_engine(url, writes=False)
        self._writers = ThreadPoolExecutor(writer_count(url), "housecall-write")
        self._readers = ThreadPoolExecutor(READERS, "housecall-read")

    async def read(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        def transaction() -> T:
            with self._reading.begin() as db:
                return work(db, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._readers, transaction)

    async def write(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        loop = asyncio.get_running_loop()

        def transaction() -> T:
            with self._writing.begin() as db:
                topics = db.info["topics"] = set[str]()
                value = work(db, *args, **kwargs)
            if topics:
                loop.call_soon_threadsafe(self._signals.send, topics)
            return value

        return await loop.run_in_executor(self._writers, transaction)

    def close(self) -> None:
        for workers, engine in ((self._readers, self._reading), (self._writers, self._writing)):
            workers.shutdown(cancel_futures=True)
            engine.dispose()
