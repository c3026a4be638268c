"""Send litellm's requests with our own HTTP client, so that proxies, certificates and size limits are the same."""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx
from yarl import URL

from housecall.system.providers.chat import HttpResponse

Send = Callable[[str, URL, Mapping[str, str], bytes], Awaitable[HttpResponse]]

# They describe one hop's bytes, which our client frames and decodes by itself.
_FRAMING = ("accept-encoding", "connection", "content-encoding", "content-length", "transfer-encoding")
# For some providers litellm loses `max_retries` on the way to OpenAI's library, which does obey this header.
_NO_RETRY = {"x-should-retry": "false"}


@dataclass
class Line:
    """One call's way out, and what last happened on it. litellm's exceptions lose the status, headers or cause."""

    send: Send
    response: HttpResponse | None = None
    error: Exception | None = None


# litellm keeps its clients between calls, so the transport has to learn whose call it is carrying.
current_line: ContextVar[Line] = ContextVar("current_line")


class Transport(httpx.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        line = current_line.get()
        line.response = line.error = None
        # Not encoded again: some providers sign the path.
        url, body = URL(str(request.url), encoded=True), await request.aread()
        try:
            line.response = response = await line.send(request.method, url, _unframed(request.headers), body)
        except Exception as error:
            line.error = error
            return httpx.Response(400, headers=_NO_RETRY)  # an exception would be retried
        headers = {name.lower(): text for name, text in _unframed(response.headers).items()} | _NO_RETRY
        encoded = [(name.encode(), text.encode(errors="replace")) for name, text in headers.items()]
        return httpx.Response(response.status, headers=encoded, content=response.content)


def _unframed(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in _FRAMING}


def connect(litellm: Any) -> None:
    """litellm calls some providers with OpenAI's library, and the rest with a handler of its own.

    Its `client` argument must match whichever it picks, which it does not tell, so both are set up here.
    """

    def create_client(*args: object, **options: object) -> httpx.AsyncClient:
        return httpx.AsyncClient(transport=Transport(), trust_env=False)

    litellm.aclient_session = create_client()
    litellm.llms.custom_httpx.http_handler.AsyncHTTPHandler.create_client = create_client
