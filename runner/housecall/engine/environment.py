"""The project's .env files, and the secrets that they, the shell and the targets hold."""

import io
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from housecall.errors import UsageError
from housecall.protocol.secrets import (
    STOCK_VALUE,
    looks_random,
    secrets_in_header,
    secrets_in_json,
    secrets_in_url,
    secrets_of,
    secrets_within,
)
from housecall.protocol.suite.agent_target import AgentTarget
from housecall.protocol.suite.http_target import FirstRequest, HttpTarget
from housecall.protocol.suite.targets import AnyTarget, CommandTarget
from housecall.system.redaction import Redactor, secrets_in
from housecall.tables.decoding import Decoded, decode


def with_dotenv(project: Path, env: Mapping[str, str]) -> Mapping[str, str]:
    return beneath(env, read_dotenv(project))


def beneath(env: Mapping[str, str], written: Mapping[str, str]) -> Mapping[str, str]:
    """A variable that the shell leaves empty counts as unset."""
    return {**env, **{name: value for name, value in written.items() if not env.get(name, "").strip()}}


def read_dotenv(project: Path) -> dict[str, str]:
    return read_variables_file(project / ".env")


def read_variables_file(path: Path) -> dict[str, str]:
    """Values are taken as written: `$` stays `$`."""
    if not (decoded := _read(path)):
        return {}
    import dotenv

    # The file is the project's, and may hold lines for other tools.
    logging.getLogger("dotenv.main").setLevel(logging.ERROR)
    written = dotenv.dotenv_values(stream=io.StringIO(decoded.text), interpolate=False)
    return {name: value for name, value in written.items() if value}


def dotenv_notes(project: Path) -> list[str]:
    """Names an encoding that is not Unicode. No word is quoted, since any may be a secret."""
    if (decoded := _read(project / ".env")) and decoded.code_page:
        return [f"The project's .env is not Unicode. It was read as {decoded.code_page}. Save it as UTF-8 to be sure."]
    return []


def _read(path: Path) -> Decoded | None:
    if not path.is_file():  # some projects keep a virtual environment under this name
        return None
    try:
        with suppress(UnicodeError):
            if "\0" not in (decoded := decode(path.read_bytes())).text:
                return decoded
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Make it readable, or move it away.") from None
    raise UsageError(f"{path} is not a text file that can be read. Save it as UTF-8, or move it away.")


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
