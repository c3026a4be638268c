"""The runner's HTTP client: one connection pool, the environment's proxies, and bounded reads."""

import ipaddress
import ssl
import urllib.request
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from types import TracebackType
from typing import Any, Self

import aiohttp
from yarl import URL

from housecall.protocol.text import clip

# Too low, and a distant host looks down; too high, and a dead one holds every retry for that long.
CONNECT_SECONDS = 15
# Below the 2 s after which gunicorn closes an idle connection, so that we never write to one as it closes.
KEEP_ALIVE_SECONDS = 1.5


class BodyTooLarge(Exception):
    pass


class Http:
    """Callers bound each request with `asyncio.timeout`. Redirects are never followed, and no cookie is kept."""

    def __init__(self, env: Mapping[str, str]) -> None:
        # The lower-case spelling wins, as it does for curl.
        self._proxies = {
            name.lower().removesuffix("_proxy"): value
            for name, value in sorted(env.items())
            if name.lower().endswith("_proxy") and value
        }
        self._proxy_for_origin: dict[tuple[str, str | None, int | None], str | None] = {}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self._session.close()

    def request(
        self, method: str, url: str | URL, *, headers: Mapping[str, str] | None = None, data: Any = None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        address = URL(url)
        return self._session.request(
            method, address, headers=headers, data=data, proxy=self._proxy(address), allow_redirects=False
        )

    def _proxy(self, url: URL) -> str | None:
        # Decided once for each origin: aiohttp's own trust_env costs four times a plain request.
        origin = url.scheme, url.host, url.port
        if origin not in self._proxy_for_origin:
            proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
            if is_loopback(url.host or "") or urllib.request.proxy_bypass_environment(  # type: ignore[attr-defined]
                f"{url.host}:{url.port}", self._proxies
            ):
                proxy = None
            self._proxy_for_origin[origin] = f"http://{proxy}" if proxy and "://" not in proxy else proxy
        return self._proxy_for_origin[origin]


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


async def read_body(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The whole body, or BodyTooLarge as soon as it passes `limit` bytes."""
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limit:
            raise BodyTooLarge
    return bytes(body)


async def read_preview(response: aiohttp.ClientResponse, limit: int = 300) -> str:
    """The start of an error's body on one line, as far as it can be read."""
    body = b""
    try:
        while len(body) < 8 * limit and (chunk := await response.content.read(8 * limit)):
            body += chunk
    except aiohttp.ClientError:
        pass
    return preview(body.decode(errors="replace"), limit)


def preview(text: str, limit: int = 300) -> str:
    return clip(" ".join(clip(text, 8 * limit).split()), limit)


def never_connected(error: BaseException) -> bool:
    """Whether the request surely did not reach the other side."""
    return isinstance(
        error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | aiohttp.ClientHttpProxyError
    )


def is_certificate_error(error: BaseException) -> bool:
    return isinstance(error, ssl.SSLError | aiohttp.ClientSSLError)


def explain(error: BaseException) -> str:
    """Why a request failed, in a few words that hold no URL, since a URL may hold a secret."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", "not valid")
        return f"its certificate was refused: {why}. To trust your own authority, set SSL_CERT_FILE to its PEM file"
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
