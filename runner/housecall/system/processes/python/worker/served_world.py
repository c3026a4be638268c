"""A trial's world as a child reaches it: over loopback HTTP."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from typing import Any
from urllib.parse import quote, urlsplit

from .tool_functions import Blueprint


class ServedWorld:
    def __init__(self, mcp_url: str, http_url: str) -> None:
        self._mcp_url = mcp_url
        self._http_url = http_url

    def addresses(self) -> tuple[str, str]:
        return self._mcp_url, self._http_url

    def functions(self) -> dict[str, Callable[..., Any]]:
        tools = self._request("GET", "", None).get("tools", ())  # none once the trial has ended
        return {tool["name"]: Blueprint(**tool).bound_to(self._call) for tool in tools}

    def _call(self, name: str, args: dict[str, Any]) -> Any:
        try:
            body = json.dumps(args, allow_nan=False)
        except (TypeError, ValueError, RecursionError):
            body = ascii(args)  # not JSON, so the world refuses the call and logs it
        return self._request("POST", f"/{quote(name, safe='')}", body)

    def _request(self, method: str, tail: str, body: str | None) -> Any:
        # Not urllib, which would send this to the proxy that the environment names.
        address = urlsplit(self._http_url)
        with closing(HTTPConnection(address.netloc)) as connection:
            connection.request(method, address.path + tail, body)
            return json.loads(connection.getresponse().read())
