"""Receive jobs and cancellations from the server, by a stream or by polling, for as long as the token is valid."""

import asyncio
import time
from collections.abc import Callable

from housecall.client.server import Refused, Server, Silent, Unavailable, read_events
from housecall.protocol.text import dump_json
from housecall.protocol.wire.frames import PROTOCOL_VERSION, Cancel, EvalJob, Hello, PollReply, PollRequest
from housecall.system.net.retry import Retries
from housecall.system.net.sse import Event

# A stream that is open this long without a hello is being buffered. Too low, and a busy server looks like a proxy.
HELLO_SECONDS = 5.0
# Under the 30 s after which many proxies drop a quiet request.
POLL_SECONDS = 20
# How long to poll before trying the stream again, which costs HELLO_SECONDS if the proxy is still there.
POLLING_SPELL_SECONDS = 600
_MISSED_PINGS = 3
RECONNECT = Retries(count=None, first_wait=0.25, longest_wait=10)

_FRAMES: dict[str, type[Hello | EvalJob | Cancel]] = {"hello": Hello, "eval_job": EvalJob, "cancel": Cancel}


class Stream:
    def __init__(self, server: Server, deliver: Callable[[EvalJob | Cancel], None], say: Callable[[str], None]) -> None:
        self._server = server
        self._deliver = deliver
        self._say = say
        self._hello: Hello | None = None
        self._hello_at = 0.0
        self._failures = 0
        self._poll_until = 0.0

    async def listen(self) -> None:
        """Reconnect for ever. Ends only by raising Refused, when the server itself refuses the token."""
        while True:
            try:
                # Some proxies fail every stream outright, so now and then a failure is followed by a poll.
                if time.monotonic() < self._poll_until or self._failures % 3 == 2:
                    await self._poll()
                    continue
                await self._stream()
            except (Unavailable, Refused) as error:
                if isinstance(error, Refused) and error.by_housecall:
                    raise
                if not self._failures:
                    self._say(f"{error} Reconnecting.")
                self._failures += 1
            # Also after a clean end, so that the runners of a restarted server do not all return at once.
            await asyncio.sleep(RECONNECT.backoff(self._failures))

    async def _stream(self) -> None:
        self._hello, opened = None, time.monotonic()
        try:
            await read_events(self._server, "/runner/stream", self._receive, self._quiet_seconds)
        except Silent:
            if self._hello:
                raise
        # A buffer also empties when the stream ends, and then the hello comes late and last.
        flushed = self._hello_at - opened > 1 and time.monotonic() - self._hello_at < 0.5
        if not self._hello or flushed:
            if not self._poll_until:
                self._say("The stream does not get through, as behind a proxy that buffers. Polling instead.")
            self._poll_until = time.monotonic() + POLLING_SPELL_SECONDS

    def _quiet_seconds(self) -> float:
        return _MISSED_PINGS * self._hello.ping_seconds if self._hello else HELLO_SECONDS

    async def _poll(self) -> None:
        request = dump_json(PollRequest(wait=0 if self._failures else POLL_SECONDS))
        async with self._server.open("POST", "/runner/poll", request, seconds=2 * POLL_SECONDS) as response:
            reply = self._server.parse(await response.read(), PollReply)
        if self._failures:
            self._poll_until = max(self._poll_until, time.monotonic() + 3 * POLL_SECONDS)
        if reply.events:
            # A new stream would take back an offer that we have had no time to acknowledge.
            self._poll_until = max(self._poll_until, time.monotonic() + HELLO_SECONDS)
        self._connected()
        for frame in reply.events:
            self._receive(Event(frame.event, dump_json(frame.data).decode()))

    def _receive(self, event: Event) -> None:
        if event.name not in _FRAMES:
            return
        frame = self._server.parse(event.data.encode(), _FRAMES[event.name])
        if isinstance(frame, Hello):
            if frame.protocol != PROTOCOL_VERSION:
                older = "this machine" if frame.protocol > PROTOCOL_VERSION else "the server"
                raise Refused(
                    0, f"{self._server.url} speaks another version of the protocol. Upgrade Housecall on {older}."
                )
            self._hello, self._hello_at = frame, time.monotonic()
            self._connected()
        else:
            self._deliver(frame)

    def _connected(self) -> None:
        if self._failures:
            self._say("Connected again.")
        self._failures = 0
