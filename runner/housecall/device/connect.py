"""Choose the server that a command talks to."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from yarl import URL

from housecall.device import local_server
from housecall.device.server import Server
from housecall.errors import UsageError
from housecall.net.client import Http


def server_url(text: str, source: str) -> str:
    """The server's base address, also from one that was copied with the API's path."""
    try:
        url = URL(text.strip())
        valid = url.scheme in ("http", "https") and url.host and url.port and not (url.query or url.user)
    except ValueError:
        valid = False
    if not valid:
        raise UsageError(f"{source} must be the server's address, such as http://127.0.0.1:8321.")
    return str(url).rstrip("/").removesuffix("/api/v1")


def named_server(home: Path, env: Mapping[str, str]) -> str | None:
    """None means this home's own server."""
    url = env.get("HOUSECALL_URL")
    return server_url(url, "HOUSECALL_URL") if url else None


@asynccontextmanager
async def connect(home: Path, env: Mapping[str, str]) -> AsyncIterator[Server]:
    """HOUSECALL_URL; or else the `serve` that is up on this home; or else one inside this process."""
    key = env.get("HOUSECALL_API_KEY", "").strip()
    if key and not re.fullmatch(r"[\w-]+", key, re.ASCII):
        raise UsageError("HOUSECALL_API_KEY is not a key. It should be one word that starts with hc_live_.")
    if url := named_server(home, env):
        if not key:
            raise UsageError(
                "HOUSECALL_URL is set, so HOUSECALL_API_KEY is needed too. "
                "Make one on the server with: housecall admin create-key"
            )
        async with Http(env) as http:
            yield Server(http, url, key)
    elif access := local_server.advertised(home):
        async with Http(env) as http:
            yield Server(http, access.url, key or access.api_key)
    else:
        async with local_server.embedded(home) as access, Http(env) as http:
            yield Server(http, access.url, key or access.api_key)
