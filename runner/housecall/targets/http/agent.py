"""A conversation with an agent behind a URL."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from typing import Any

import aiohttp
from yarl import URL

from housecall.net.client import BodyTooLarge, Http, read_body
from housecall.net.retry import Retries
from housecall.protocol.cases import Message
from housecall.protocol.http_target import HttpTarget
from housecall.protocol.results import Answer
from housecall.targets.answers import MAX_REPLY_BYTES, make_answer, too_large
from housecall.targets.base import AgentError, TrialContext, timed_out
from housecall.targets.filling import Values
from housecall.targets.http.assembly import Assembly
from housecall.targets.http.frames import NDJSON, SSE, frames_of
from housecall.targets.http.replies import Reply, read_whole
from housecall.targets.http.requests import Request, Requests
from housecall.targets.http.statuses import connection_failure, status_failure

# Only for calls that surely did no work. More, and an agent that is not running takes long to be noticed.
_RETRIES = Retries(count=3, first_wait=0.25)
# After a stream's last event the agent may still be saving the conversation, and hanging up would cancel that.
_LINGER_SECONDS = 2
_STREAMS = (SSE, *NDJSON)


class HttpAgent:
    def __init__(self, spec: HttpTarget, http: Http, variables: Mapping[str, str] | None = None) -> None:
        self.spec = spec
        self.http = http
        self.variables = variables or {}
        self.requests = Requests(spec)
        self.has_own_traceparent = any(name.lower() == "traceparent" for name in spec.headers)

    def converse(self, trial: TrialContext) -> AbstractAsyncContextManager["_Conversation"]:
        return nullcontext(_Conversation(self, trial))


class _Conversation:
    """Holds what the agent gave this trial alone: its session id and its cookies."""

    def __init__(self, agent: HttpAgent, trial: TrialContext) -> None:
        self._agent = agent
        self._spec = agent.spec
        self._trial = trial
        self._session: Any = None
        self._cookies: aiohttp.CookieJar | None = None
        self._turns = 0
        self._streaming = False

    async def send(self, message: Any, history: Sequence[Message]) -> Answer:
        if self._turns and self._spec.session_path and self._session is None:
            raise AgentError(
                f'WrongShape: the agent gave no id at "{self._spec.session_path}", so the conversation cannot go on. '
                "Correct the target's session_path."
            )
        self._turns += 1
        values = Values.of_turn(self._trial, message, history, self._agent.variables)
        request = self._agent.requests.build(values, self._session)
        if self._trial.trace_id and not self._agent.has_own_traceparent:
            request.headers["traceparent"] = self._trial.traceparent
        return await _RETRIES.run(lambda: self._call(request))

    async def _call(self, request: Request) -> Answer:
        started, self._streaming = time.monotonic(), False
        try:
            async with asyncio.timeout(self._trial.timeout) as limit:
                reply, ended = await self._exchange(request, limit)
        except BodyTooLarge:
            raise too_large() from None
        except aiohttp.ClientError as error:
            raise connection_failure(error, self._spec, streaming=self._streaming) from None
        except TimeoutError:
            raise self._timed_out() from None
        self._session = self._session if reply.session is None else reply.session
        seconds = ended - started
        answer = make_answer(reply.output, seconds, events=reply.events, usage=reply.usage, context=reply.context)
        if reply.first_token_at:
            answer.first_token_seconds = reply.first_token_at - started
        return answer

    async def _exchange(self, request: Request, limit: asyncio.Timeout, redirects: int = 1) -> tuple[Reply, float]:
        """The reply, and when it ended. Follows one redirect within the origin, as for a missing trailing slash."""
        headers = self._with_cookies(request)
        # Sooner than the answer's own limit, or an agent that was never reached would be blamed for being slow.
        connect_seconds = self._trial.timeout * 0.8
        async with self._agent.http.request(
            self._spec.method, request.url, headers=headers, data=request.body, connect_seconds=connect_seconds
        ) as response:
            if "Set-Cookie" in response.headers:
                self._cookies = self._cookies or aiohttp.CookieJar(unsafe=True, quote_cookie=False)
                self._cookies.update_cookies_from_headers(response.headers.getall("Set-Cookie"), _secure(request.url))
            moved = _moved_to(response, request.url) if redirects else None
            if moved is None:
                return await self._read(response, limit)
        return await self._exchange(request._replace(url=moved), limit, redirects - 1)

    async def _read(self, response: aiohttp.ClientResponse, limit: asyncio.Timeout) -> tuple[Reply, float]:
        if not 200 <= response.status < 300:
            raise await status_failure(response, self._spec)
        self._streaming = response.content_type in _STREAMS or self._spec.stream is not None
        if not self._streaming:
            body = await read_body(response, MAX_REPLY_BYTES)
            ended = time.monotonic()
            return read_whole(self._spec, body), ended
        reply, ended = await self._read_stream(response), time.monotonic()
        if not limit.expired():
            limit.reschedule(None)
            await _linger(response)
        return reply, ended

    def _with_cookies(self, request: Request) -> dict[str, str]:
        if not self._cookies:
            return request.headers
        cookies = [value for name, value in request.headers.items() if name.lower() == "cookie"]
        cookies += [f"{name}={c.coded_value}" for name, c in self._cookies.filter_cookies(_secure(request.url)).items()]
        others = {name: value for name, value in request.headers.items() if name.lower() != "cookie"}
        return others | {"Cookie": "; ".join(cookies)} if cookies else others

    async def _read_stream(self, response: aiohttp.ClientResponse) -> Reply:
        assembly = Assembly(self._spec, self._trial.on_step)
        async with aclosing(frames_of(response)) as frames:
            async for frame in frames:
                assembly.add(frame)
                if assembly.done:
                    break
        return assembly.finish()

    def _timed_out(self) -> AgentError:
        if not self._streaming:
            return timed_out(self._trial.timeout)
        return AgentError(
            f"Timeout: the stream did not end within {self._trial.timeout:g} s. Raise the suite's timeout or, "
            'if the agent leaves its stream open, name its last event as in "stream: {done: finished}".'
        )


async def _linger(response: aiohttp.ClientResponse) -> None:
    try:
        async with asyncio.timeout(_LINGER_SECONDS):
            await read_body(response, MAX_REPLY_BYTES)
    except (TimeoutError, BodyTooLarge, aiohttp.ClientError):
        response.close()


def _secure(url: URL) -> URL:
    """An agent under development sets Secure cookies over plain HTTP, and browsers allow that on localhost."""
    return url.with_scheme("https")


def _moved_to(response: aiohttp.ClientResponse, url: URL) -> URL | None:
    if response.status not in (307, 308):
        return None
    try:
        moved = url.join(URL(response.headers.get("Location", "")))
        return moved if moved.origin() == url.origin() else None
    except ValueError:
        return None
