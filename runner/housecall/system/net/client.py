"""The runner's HTTP client: one connection pool, with the environment's proxies and certificates."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import lru_cache
from typing import Any, NamedTuple, Self

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from housecall.protocol.text import preview
from housecall.system.net.proxies_and_tls import Proxies, UnusableAuthorities, UnusableProxy, explain_refusal, trusting

# Too low, and a distant host looks down; too high, and a dead one holds every retry for that long.
CONNECT_SECONDS = 15
# Below the 2 s after which gunicorn closes an idle connection, so that we never write to one as it closes.
KEEP_ALIVE_SECONDS = 1.5


class ClosingResponse(aiohttp.ClientResponse):
    """A response that closes its connection after an error or a stream, so that it is not used again.

    Servers close theirs then without saying so: uvicorn after an exception in the application, and llama.cpp after
    every stream. The next request on it would fail as if the agent had crashed, and could not be retried.
    """

    async def start(self, connection: Connection) -> Self:
        protocol = connection.protocol
        await super().start(connection)
        if self.status in range(300, 400) and "Upgrade" in self.request_info.headers:
            # aiohttp follows the redirects of a WebSocket's handshake, with our headers, and has no switch for that.
            raise aiohttp.WSServerHandshakeError(self.request_info, (), status=self.status)
        streamed = "Content-Length" not in self.headers and self.content_type != "application/json"
        if protocol is not None and (self.status >= 400 or streamed):
            # A body that came whole has put the connection back in the pool already.
            protocol.force_close() if self.connection else protocol.close()
        return self


class BodyTooLarge(Exception):
    pass


class _ConnectionSettings(NamedTuple):
    proxy: URL | None
    tls: ssl.SSLContext | bool  # True for an address without TLS


class Http:
    """The HTTP client. It follows no redirect and keeps no cookie. Callers bound requests with `asyncio.timeout`."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._proxies = Proxies(env)
        self._cert_file = env.get("SSL_CERT_FILE", "").strip()
        self._settings: dict[tuple[str, str], _ConnectionSettings] = {}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            response_class=ClosingResponse,
        )
        # aiohttp would send a GET or PUT again by itself when a connection drops, and an agent may have acted on it.
        self._session._retry_connection = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._session.close()

    def request(
        self,
        method: str,
        url: str | URL,
        *,
        headers: Mapping[str, str] | None = None,
        data: Any = None,
        connect_seconds: float = CONNECT_SECONDS,
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        address = URL(url)
        proxy, tls = self._settings_for(address)
        sending = self._session.request(
            method,
            address,
            headers=headers,
            data=data,
            proxy=proxy,
            ssl=tls,
            allow_redirects=False,
            timeout=_timeout(min(connect_seconds, CONNECT_SECONDS)),
        )
        return sending if proxy is None else self._through_proxy(sending, address)

    async def socket(self, url: URL, headers: Mapping[str, str], limit: int) -> aiohttp.ClientWebSocketResponse:
        """Open a WebSocket whose messages have at most `limit` bytes."""
        proxy, tls = self._settings_for(url)
        return await self._session.ws_connect(
            url, headers=headers, proxy=proxy, ssl=tls, max_msg_size=limit, timeout=aiohttp.ClientWSTimeout(ws_close=2)
        )

    def obstacle(self, url: URL) -> str | None:
        """Why the proxy or certificate settings make this URL unreachable, or None. Nothing is sent."""
        try:
            self._settings_for(url)
        except aiohttp.ClientError as error:
            return explain(error)
        return None

    def _settings_for(self, url: URL) -> _ConnectionSettings:
        # Decided once for each origin: aiohttp's own trust_env costs four times a plain request.
        origin = url.scheme, url.raw_authority
        if origin not in self._settings:
            proxy = self._proxies.for_url(url)
            secure = url.scheme in ("https", "wss") or (proxy is not None and proxy.scheme == "https")
            self._settings[origin] = _ConnectionSettings(proxy, trusting(self._cert_file) if secure else True)
        return self._settings[origin]

    @asynccontextmanager
    async def _through_proxy(
        self, sending: AbstractAsyncContextManager[aiohttp.ClientResponse], url: URL
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Turn a proxy's 407 into UnusableProxy, which is not retried. Retries could lock the user's account."""
        try:
            async with sending as response:
                if response.status != 407:
                    yield response
                    return
        except aiohttp.ClientHttpProxyError as error:
            if error.status != 407:
                raise
        variable = self._proxies.variable_for(url)
        raise UnusableProxy(f"the proxy wants a valid login (407). Put user:password@ before the host in {variable}")


@lru_cache(maxsize=16)
def _timeout(connect_seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, sock_connect=connect_seconds)


async def read_body(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The whole body, or BodyTooLarge as soon as it passes `limit` bytes."""
    content, chunks = response.content, []
    while True:
        chunks.append(await content.readany())
        if (limit := limit - len(chunks[-1])) < 0:
            raise BodyTooLarge
        if content.at_eof():
            return b"".join(chunks)


async def read_preview(response: aiohttp.ClientResponse, limit: int = 300) -> str:
    """The start of an error's body on one line, as far as it can be read."""
    body = b""
    try:
        while len(body) < 8 * limit and (chunk := await response.content.read(8 * limit)):
            body += chunk
    except aiohttp.ClientError:
        pass
    return preview(body.decode(errors="replace"), limit)


def never_connected(error: BaseException) -> bool:
    """Whether the request surely did not reach the other side."""
    failed = aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | aiohttp.ClientHttpProxyError
    return isinstance(error, failed | UnusableProxy | UnusableAuthorities)


def is_certificate_error(error: BaseException) -> bool:
    return isinstance(error, ssl.SSLError | aiohttp.ClientSSLError)


def needs_the_user(error: BaseException) -> bool:
    """Whether retrying is useless until the user changes a certificate or a setting."""
    return is_certificate_error(error) or isinstance(error, UnusableProxy)


def explain(error: BaseException) -> str:
    """Why a request failed, in a few words that hold no URL, since a URL may hold a secret."""
    if isinstance(error, UnusableProxy | UnusableAuthorities):
        return str(error.description)
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return explain_refusal(error.certificate_error)
    if is_certificate_error(error):
        return "the TLS handshake failed. If it speaks plain HTTP, use http://"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return "the proxy cannot be reached. Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}. Check HTTPS_PROXY and NO_PROXY"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name was not found"
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError) or "Connect call failed" in str(error.os_error)
        return "the connection was refused" if refused else f"no connection: {error.os_error.strerror}"
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the connection closed in the middle of the answer"
    if isinstance(error, aiohttp.ClientResponseError):
        return "the answer was not valid HTTP"
    return "the connection closed without an answer"
