"""Send the chosen agent one message, to learn the shape of an answer that it does not declare."""

import asyncio
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

import aiohttp

from housecall.device.discovery.answers import CONTEXT_WORDS
from housecall.device.discovery.candidates import BEARER, Candidate
from housecall.device.discovery.schemas import mapping, word
from housecall.device.discovery.surroundings import Surroundings
from housecall.errors import UsageError
from housecall.net.client import BodyTooLarge, explain, read_body, read_preview
from housecall.protocol.templates import follow
from housecall.protocol.text import parse_json
from housecall.targets.answers import MAX_REPLY_BYTES
from housecall.targets.base import TargetFailure, TrialContext
from housecall.targets.filling import Values, read_variables
from housecall.targets.http.assembly import Assembly
from housecall.targets.http.frames import NDJSON, SSE, frames_of
from housecall.targets.http.replies import likeliest_answer
from housecall.targets.http.requests import Requests, written_credentials

GREETING = "Hello"
# Too low, and an agent that calls a slow model gets no response_path; too high, and a hung one holds the command.
_ANSWER_SECONDS = 60
_UNKNOWN = "The shape of the agent's answer is not known"


async def with_answer_shape(candidate: Candidate, site: Surroundings, say: Callable[[str], None]) -> Candidate:
    """Whatever goes wrong becomes a note: the run itself will say more."""
    target = candidate.target
    try:
        variables = read_variables(target.templates(), site.settings)
    except UsageError:
        return candidate.changed(f"{_UNKNOWN}, since it cannot be asked without its key.")
    site.redact.add(*variables.values(), *written_credentials(target))
    trial = TrialContext(str(uuid.uuid4()), _ANSWER_SECONDS, {}, Path())
    try:
        request = Requests(target).build(Values.of_turn(trial, GREETING, [], variables), None)
        say(f'Sending "{GREETING}" to {target.describe()} once, to learn the shape of its answer.')
        async with (
            asyncio.timeout(_ANSWER_SECONDS),
            site.http.request("POST", request.url, headers=request.headers, data=request.body) as response,
        ):
            return await _learn(candidate, response)
    except (aiohttp.ClientError, TimeoutError) as error:
        why = explain(error)
    except BodyTooLarge:
        why = "it is too large"
    except (TargetFailure, ValueError, RecursionError):
        why = "it could not be read"
    return candidate.changed(f"{_UNKNOWN}: {why}.")


async def _learn(candidate: Candidate, response: aiohttp.ClientResponse) -> Candidate:
    if response.status in (401, 403) and not candidate.target.headers:
        note = f"The agent answered HTTP {response.status}, so the target sends a bearer token. Check its headers."
        return candidate.changed(note, headers=BEARER)
    if not 200 <= response.status < 300:
        hint = ' Check the target\'s "body".' if response.status in (400, 422) else ""
        return candidate.changed(f"{_UNKNOWN}: it answered HTTP {response.status} {await read_preview(response)}{hint}")
    if response.content_type in (SSE, *NDJSON):
        return candidate.changed(**await _stream_keys(candidate, response))
    body = await read_body(response, MAX_REPLY_BYTES)
    try:
        document = parse_json(body)
    except ValueError:
        document = None if response.content_type == "text/html" else body.decode(errors="replace")
    path = "$" if isinstance(document, str) else likeliest_answer(_without_echo(document)) or likeliest_answer(document)
    if path is None:
        return candidate.changed(f'{_UNKNOWN}: it holds no text. Set "response_path" on the target.')
    keys = {} if path == "response" else {"response_path": path}
    # Beside the answer, or else at the top.
    for parent in (path.rpartition(".")[0], ""):
        for name, value in mapping(follow(document, parent)).items():
            found = f"{parent}.{name}".removeprefix(".")
            if word(name) in CONTEXT_WORDS and found != "context" and name.isidentifier() and isinstance(value, list):
                keys.setdefault("context_path", found)
    return candidate.changed(**keys)


def _without_echo(document: Any) -> Any:
    """Many agents repeat the question beside the answer, often under a name such as "message"."""
    if not isinstance(document, dict):
        return document
    return {key: _without_echo(value) for key, value in document.items() if value != GREETING}


async def _stream_keys(candidate: Candidate, response: aiohttp.ClientResponse) -> dict[str, Any]:
    """Nothing for a stream with the usual names. Otherwise the text is in the kind of event that came most often."""
    assembly = Assembly(candidate.target, lambda step: None)
    seen: Counter[tuple[str, str]] = Counter()
    async with aclosing(frames_of(response)) as frames:
        async for frame in frames:
            assembly.add(frame)
            if assembly.done:
                break
            path = likeliest_answer(frame.data) if isinstance(frame.data, dict) else ""
            if path is not None and (not path or follow(frame.data, path) != frame.name):
                seen[frame.name, path] += 1
    with suppress(TargetFailure):
        if assembly.finish().output:
            return {}
    if not seen:
        raise ValueError("no event held text")
    event, path = seen.most_common(1)[0][0]
    return {"stream": {"text": {"event": event} | ({"path": path} if path else {})}}
