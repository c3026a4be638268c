"""An agent behind a URL."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from housecall.net.client import (
    BodyTooLarge,
    Http,
    explain,
    is_certificate_error,
    never_connected,
    preview,
    read_body,
    read_preview,
)
from housecall.net.retry import Retries, TryAgain, retry_after
from housecall.protocol.cases import Message
from housecall.protocol.results import Answer
from housecall.protocol.targets import HttpTarget
from housecall.protocol.text import as_text, dump_json, parse_json
from housecall.targets.answers import MAX_REPLY_BYTES, make_answer, too_large
from housecall.targets.base import AgentError, AgentUnreachable, TrialContext, timed_out

# Only for calls that surely did no work. More, and an agent that is not running takes long to be noticed.
_RETRIES = Retries(count=3, first_wait=0.25)


class HttpAgent:
    def __init__(self, spec: HttpTarget, http: Http) -> None:
        self.spec = spec
        self.http = http

    @asynccontextmanager
    async def converse(self, trial: TrialContext) -> AsyncIterator["_Conversation"]:
        yield _Conversation(self, trial)


class _Conversation:
    def __init__(self, agent: HttpAgent, trial: TrialContext) -> None:
        self._agent = agent
        self._trial = trial

    async def send(self, message: Any, history: Sequence[Message]) -> Answer:
        turns = [{"role": turn.role, "content": turn.content} for turn in history]
        if self._agent.spec.history_includes_message:
            turns.append({"role": "user", "content": as_text(message)})
        body = dump_json({"message": message, "history": turns})
        return await _RETRIES.run(lambda: self._post(body))

    async def _post(self, body: bytes) -> Answer:
        spec, started = self._agent.spec, time.monotonic()
        try:
            async with (
                asyncio.timeout(self._trial.timeout),
                self._agent.http.request(
                    "POST", spec.url, headers={"Content-Type": "application/json"}, data=body
                ) as response,
            ):
                await _raise_for_status(response, spec.describe())
                reply = await read_body(response, MAX_REPLY_BYTES)
        except BodyTooLarge:
            raise too_large() from None
        except aiohttp.ClientError as error:
            if is_certificate_error(error):
                raise AgentUnreachable(f"Cannot reach {spec.describe()}: {explain(error)}.") from None
            if never_connected(error):
                advice = "Start the agent, or correct the target's URL."
                raise TryAgain(
                    AgentUnreachable(f"Cannot reach {spec.describe()}: {explain(error)}. {advice}")
                ) from None
            raise AgentError(f"ConnectionLost: {explain(error)}.") from None
        except TimeoutError:
            raise timed_out(self._trial.timeout) from None
        return _read_reply(reply, time.monotonic() - started)


async def _raise_for_status(response: aiohttp.ClientResponse, label: str) -> None:
    status = response.status
    if 200 <= status < 300:
        return
    said = await read_preview(response)
    what = f"HTTP {status}: {said}" if said else f"HTTP {status}"
    if status in (401, 403, 407):
        raise AgentUnreachable(f"{label} refused our credentials ({what}).")
    if status in (404, 405) or status < 400:
        raise AgentUnreachable(f"{label} takes no POST ({what}). Correct the path in the target's URL.")
    error = AgentError(f"The agent answered {what}")
    raise TryAgain(error, retry_after(response.headers)) if status in (429, 503) else error


def _read_reply(body: bytes, seconds: float) -> Answer:
    try:
        reply = parse_json(body)
    except ValueError:
        reply = None
    if not isinstance(reply, dict) or reply.get("response") is None:
        shown = preview(body.decode(errors="replace")) or "an empty body"
        raise AgentError(f'WrongShape: expected JSON such as {{"response": "Hello"}}, and got: {shown}')
    return make_answer(reply["response"], seconds, events=reply.get("events"), usage=reply.get("usage"))
