"""The loopback endpoint through which assert-ai reaches any of our targets."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from aiohttp import web

from housecall.harness.conversations import Conversations
from housecall.home import write_private
from housecall.net.loopback import listen, serving
from housecall.protocol.base import Envelope
from housecall.protocol.cases import Message
from housecall.protocol.limits import MAX_REQUEST_BYTES
from housecall.protocol.results import Answer
from housecall.protocol.text import as_text, clip, dump_json, parse_json, printable
from housecall.targets.base import AgentUnreachable, NotTheAgentsFault, TargetFailure

# So many calls in a row that find no agent, before any has, stop the run. Each further one may cost a model call.
_UNREACHED_CALLS = 5


class _Turn(Envelope):
    message: str
    history: list[Message] = []


class Adapter:
    """`hopeless` is set once no later call can succeed. assert-ai keeps no record of a failed prompt, so this does."""

    def __init__(self, conversations: Conversations, port: int, secret: str) -> None:
        self._conversations = conversations
        self.secret = secret
        self.url = f"http://127.0.0.1:{port}/{secret}"
        self.moved = False  # from the address that an earlier attempt had
        self.busy = self.answers = self.failures = 0
        self.reached = self.missed_calls = False
        self.last_failure: TargetFailure | None = None
        self.hopeless = asyncio.Event()

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if request.method != "POST" or not secrets.compare_digest(
            request.raw_path.encode(), f"/{self.secret}".encode()
        ):
            return web.Response(status=404)
        try:
            turn = _Turn.model_validate(parse_json(await request.clone(client_max_size=MAX_REQUEST_BYTES).read()))
        except ValueError:
            return web.Response(status=400, text='Send JSON with "message" and "history".')
        self.busy += 1
        try:
            # Its history ends with the message itself.
            answer = await self._conversations.answer(turn.message, turn.history[:-1], request.protocol)
        except TargetFailure as failure:
            self._failed(failure)
            # It keeps the reason phrase, and drops the body.
            reason = clip(" ".join(printable(str(failure)).split()), 1000)
            return web.Response(status=502, reason=reason)
        finally:
            self.busy -= 1
        self.answers, self.reached = self.answers + 1, True
        self.missed_calls |= not answer.witnesses
        return web.Response(body=dump_json(_reply(answer)), content_type="application/json")

    def _failed(self, failure: TargetFailure) -> None:
        if self.hopeless.is_set():
            return
        self.failures, self.last_failure = self.failures + 1, failure
        self.reached |= not isinstance(failure, AgentUnreachable)
        fatal = isinstance(failure, NotTheAgentsFault) and failure.fatal
        if fatal or (not self.reached and self.failures >= _UNREACHED_CALLS):
            self.hopeless.set()


def _reply(answer: Answer) -> dict[str, Any]:
    events: list[dict[str, Any]] = []
    for number, call in enumerate(answer.tool_calls):
        args = (
            call.args if isinstance(call.args, dict) else {"input": "(not visible)" if call.args is None else call.args}
        )
        tool = {"tool_name": call.name, "tool_args": args, "tool_call_id": f"call-{number}"}
        result = "" if call.result is None else as_text(call.result)
        events += [{"role": "tool_call", "content": "", **tool}, {"role": "tool_result", "content": result, **tool}]
    return {"response": as_text(answer.output)} | ({"events": events} if events else {})


@asynccontextmanager
async def open_adapter(conversations: Conversations, memo: Path) -> AsyncIterator[Adapter]:
    """Listens for the length of the block.

    assert-ai throws its transcripts away when the endpoint changes, so `memo` keeps the address for a later attempt.
    """
    earlier = _recall(memo)
    listener = None
    if earlier:
        with suppress(OSError):
            listener = listen(earlier[0])
    secret = earlier[1] if earlier and listener else secrets.token_hex(24)
    with listener or listen() as listening:
        port = listening.getsockname()[1]
        write_private(memo, f"{port} {secret}".encode())
        adapter = Adapter(conversations, port, secret)
        adapter.moved = bool(earlier) and listener is None
        try:
            async with serving(adapter.handle, listening):
                yield adapter
        finally:
            await conversations.close()


def _recall(memo: Path) -> tuple[int, str] | None:
    with suppress(OSError, ValueError):
        port, secret = memo.read_text().split()
        return int(port), secret
    return None
