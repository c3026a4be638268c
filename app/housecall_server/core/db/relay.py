"""Relay wake-up signals between the servers that share one PostgreSQL, with NOTIFY and LISTEN.

Signals are sent in batches after their commit, because NOTIFY inside a transaction takes a lock that serializes all
commits. If a crash loses a signal, polling finds the change.
"""

import asyncio
import logging
import secrets
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL

from housecall_server.core.db.engines import postgres_options
from housecall_server.core.signals import ANYTHING, Listener, Loop, Signals

if TYPE_CHECKING:
    from psycopg import AsyncConnection

log = logging.getLogger(__name__)

_CHANNEL = "housecall"
# A payload holds 8,000 bytes, and no topic is longer than 50 bytes.
_TOPICS_PER_NOTICE = 150
# The pause between batches. Too low, and a busy server only sends notices. Too high, and the others hear late.
_REST_SECONDS = 0.01
_RECONNECT_SECONDS = 0.5
# Failures that are not logged, since the next try usually reconnects.
_QUIET_FAILURES = 1


class Relay(Loop):
    """The relay's background loop. It never reports `failing`, because without it a server is only slower."""

    def __init__(self, url: URL, signals: Signals) -> None:
        super().__init__("relay", self._relay, _RECONNECT_SECONDS)
        self._url = url
        self._signals = signals
        self._sender = secrets.token_hex(8)
        self._unsent: set[str] = set()
        self._has_unsent = Listener()
        self._failures = 0

    def publish(self, topics: Collection[str]) -> None:
        # While the relay is down, keep only ANYTHING, so that memory stays bounded.
        self._unsent.update([ANYTHING] if self._failures else topics)
        self._has_unsent.wake()

    async def run(self, signals: Signals) -> None:
        relaying = asyncio.create_task(self._keep_relaying())
        try:
            with signals.listen(ANYTHING) as listener:
                while not signals.closing:
                    await listener.wait(3600)
        finally:
            relaying.cancel()
            await asyncio.wait([relaying])

    async def _keep_relaying(self) -> None:
        while True:
            try:
                await self.step()
            except* Exception as errors:
                if self._failures == _QUIET_FAILURES:
                    cause = errors.exceptions[0]
                    log.warning("Cannot listen to the other servers, so their changes are found by polling: %s", cause)
                self._failures += 1
                self._unsent = {ANYTHING}
            await asyncio.sleep(self.interval)

    async def _relay(self) -> None:
        """Send and receive signals until a connection fails."""
        async with await self._connect() as receiver, await self._connect() as sender:
            await receiver.execute(f"LISTEN {_CHANNEL}")
            if self._failures > _QUIET_FAILURES:
                log.warning("Listening to the other servers again.")
            self._failures = 0
            self._signals.send([ANYTHING])
            async with asyncio.TaskGroup() as both:
                both.create_task(self._receive(receiver))
                both.create_task(self._send(sender))

    async def _connect(self) -> "AsyncConnection[Any]":
        from psycopg import AsyncConnection

        _, address = self._url.get_dialect()().create_connect_args(self._url)
        options = {**address, **postgres_options(self._url), "application_name": "housecall-relay"}
        return await AsyncConnection.connect(autocommit=True, **options)

    async def _receive(self, connection: "AsyncConnection[Any]") -> None:
        async for notice in connection.notifies():
            sender, *topics = notice.payload.split(" ")
            if sender != self._sender:
                self._signals.send(topics)

    async def _send(self, connection: "AsyncConnection[Any]") -> None:
        while True:
            topics, self._unsent = list(self._unsent), set()
            for start in range(0, len(topics), _TOPICS_PER_NOTICE):
                payload = " ".join([self._sender, *topics[start : start + _TOPICS_PER_NOTICE]])
                await connection.execute("SELECT pg_notify(%s, %s)", (_CHANNEL, payload))
            await asyncio.sleep(_REST_SECONDS)
            await self._has_unsent.wait(3600)
