"""Collect the secrets that this device has: in its shell, its .env files, and the definition of a run."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from housecall.engine.dotenv import read_variables_file
from housecall.errors import UsageError
from housecall.protocol.agent_target import AgentTarget
from housecall.protocol.credentials import (
    STOCK_VALUE,
    secrets_in_header,
    secrets_in_json,
    secrets_in_url,
    secrets_of,
    secrets_within,
)
from housecall.protocol.http_target import FirstRequest, HttpTarget
from housecall.protocol.targets import AnyTarget, CommandTarget
from housecall.protocol.tokens import looks_random
from housecall.redaction import Redactor, secrets_in

_EXAMPLE_FILE = re.compile(r"\.(example|sample|template|dist)$")
_PLAIN_VARIABLE = re.compile(r"(^|_)(MODEL|DEPLOYMENT|REGION|VERSION|LANGUAGE|LOCALE|ENV|ENVIRONMENT)(_NAME|_ID)?$")


def device_redactor(env: Mapping[str, str], *folders: Path) -> Redactor:
    return Redactor([*secrets_in(env), *(secret for folder in folders for secret in secrets_in_files(folder))])


def secrets_in_files(folder: Path) -> Iterator[str]:
    """Also of .env.local, .envrc and the like. Housecall takes no settings from those, but an agent may."""
    for path in folder.glob(".env*"):
        if not _EXAMPLE_FILE.search(path.name):
            with suppress(UsageError):  # what we cannot read as text, an agent that runs as us cannot either
                yield from secrets_in(read_variables_file(path))


def learn_target(redact: Redactor, target: AnyTarget, variables: Mapping[str, str]) -> None:
    """`variables` are the values of its ${VARIABLES}. They are part of its definition, which stays on the device."""
    redact.add(*written_secrets(target))
    for name, value in variables.items():
        if "://" in value:
            redact.add(*secrets_in_url(value))
        elif STOCK_VALUE.fullmatch(value) or (_PLAIN_VARIABLE.search(name.upper()) and not secrets_of(name, value)):
            continue
        elif looks_random(value):
            redact.add(value)
        redact.add(*secrets_of(name, value))
        redact.add_private(value)


def written_secrets(target: AnyTarget) -> Iterator[str]:
    """What is spelled out in a target, and an agent may echo."""
    if isinstance(target, HttpTarget):
        yield from _of_request(target)
        if target.before:
            yield from _of_request(target.before)
        yield from secrets_in_url(target.ready_url or "")
        yield from secrets_within(target.start or "")
    elif isinstance(target, CommandTarget):
        yield from secrets_within(target.run)
    elif isinstance(target, AgentTarget):
        for server in target.servers.values():
            yield from secrets_in_url(server.url or "")
            yield from _of_headers(server.headers)
            yield from secrets_in(server.env)
            yield from secrets_within(" ".join(server.args))


def _of_request(request: HttpTarget | FirstRequest) -> Iterator[str]:
    yield from secrets_in_url(request.url)
    yield from _of_headers(request.headers)
    yield from secrets_in_json(request.body)


def _of_headers(headers: Mapping[str, str]) -> Iterator[str]:
    for name, value in headers.items():
        yield from secrets_in_header(name, value)
