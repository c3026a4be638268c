"""What is sent to an HTTP agent for one turn."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from yarl import URL

from housecall.errors import UsageError
from housecall.protocol.http_target import HttpTarget, is_address, origin_of
from housecall.protocol.templates import PLACEHOLDER, PORT, names_in, variables_in
from housecall.protocol.text import as_text, dump_json
from housecall.targets.filling import Values

_FORM = "application/x-www-form-urlencoded"
_CREDENTIAL = re.compile("auth|key$|token|secret|password", re.IGNORECASE)


class Request(NamedTuple):
    url: URL
    headers: dict[str, str]
    body: bytes | None


def to_url(filled: str) -> URL:
    """The path and query exactly as they were escaped: yarl would undo some of it."""
    origin = origin_of(filled)
    return URL(f"{URL(origin)}{filled[len(origin) :]}", encoded=True)


def require_addresses(spec: HttpTarget, variables: Mapping[str, str]) -> None:
    """Raise UsageError if a variable makes one of the target's URLs something else."""
    for template in filter(None, (spec.url, spec.ready_url)):
        origin = PORT.sub("1", origin_of(template))
        if not is_address(Values({}, variables).fill_url(origin)):
            names = ", ".join(sorted(variables_in(origin)))
            raise UsageError(f"{names} does not make the target's URL an address such as http://127.0.0.1:8000.")


def written_credentials(spec: HttpTarget) -> list[str]:
    """Tokens that are spelled out in the target, which an agent may echo in an error."""
    values = re.findall(r"//[^/:@]*:([^/@]+)@", spec.url)
    query = parse_qsl(spec.url.partition("?")[2])
    for name, value in [*spec.headers.items(), *query, *_named_texts(spec.body)]:
        if name.lower() == "cookie":
            values += [cookie.partition("=")[2] for cookie in value.split(";")]
        elif _CREDENTIAL.search(name):
            values += value.split()[-1:]
    return [value for value in values if not PLACEHOLDER.search(value)]


def _named_texts(body: Any) -> Iterator[tuple[str, str]]:
    for name, value in body.items() if isinstance(body, dict) else enumerate(body) if isinstance(body, list) else ():
        yield from [(str(name), value)] if isinstance(value, str) else _named_texts(value)


class Requests:
    def __init__(self, spec: HttpTarget) -> None:
        self._spec = spec
        self._body = _body_template(spec)
        given = {name.lower(): value for name, value in spec.headers.items()}
        self._form = given.get("content-type", "").lower().startswith(_FORM)
        typed = "content-type" in given or self._body is None
        self._headers = spec.headers if typed else {"Content-Type": "application/json", **spec.headers}
        self._same_headers_always = not any(map(PLACEHOLDER.search, self._headers.values()))
        self._same_url_always = not names_in(spec.url)
        self._url: URL | None = None

    def build(self, values: Values, issued: Any) -> Request:
        """`issued` is the id that the agent gave this conversation, if it has given one."""
        if issued is not None:
            values = replace(values, names={**values.names, "session_id": issued, "conversation_id": issued})
        if self._spec.history_includes_message:
            values = replace(values, names={**values.names, "history": values.names["messages"]})
        url = self._url or to_url(values.fill_url(self._spec.url))
        if self._same_url_always:
            self._url = url
        headers = dict(self._headers) if self._same_headers_always else values.fill_headers(self._headers)
        return Request(url, headers, self._encode(values.fill_json(self._body)))

    def _encode(self, body: Any) -> bytes | None:
        if self._body is None:
            return None
        if self._form and isinstance(body, dict):
            return urlencode({key: as_text(value) for key, value in body.items()}).encode()
        return dump_json(body)


def _body_template(spec: HttpTarget) -> Any:
    if spec.method == "GET":
        return None
    if spec.is_openai:
        body = {"model": spec.model or "default", "messages": "{{messages}}"} | (spec.body or {})
    else:
        body = {"message": "{{input}}", "history": "{{history}}"} if spec.body is None else spec.body
    if (
        spec.session_path
        and isinstance(body, dict)
        and not names_in(spec.templates()) & {"conversation_id", "session_id"}
    ):
        # Nothing says where the id goes, so it goes back under the name that it came by.
        body = body | {re.findall(r"[^.\[\]]+", spec.session_path)[-1]: "{{session_id}}"}
    return body
