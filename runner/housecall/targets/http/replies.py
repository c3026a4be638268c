"""Read an answer that came whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from housecall.protocol.http_target import HttpTarget
from housecall.protocol.templates import MISSING, follow
from housecall.protocol.text import CUT, as_text, clip, decode, parse_json
from housecall.targets.base import AgentError
from housecall.targets.tool_events import first_at, tool_calls

OPENAI_MESSAGE = "choices.0.message"

_USUAL_EVENTS = ("events", "tool_calls", f"{OPENAI_MESSAGE}.tool_calls")
_ANSWER_KEYS = ("response", "answer", "reply", "output", "content", "text", "result", "completion", "message")
_MAX_CANDIDATES = 2000


@dataclass
class Reply:
    """The parts of an answer, as the agent sent them."""

    output: Any
    events: Any = None
    context: Any = None
    usage: Any = None
    session: Any = None
    first_token_at: float | None = None


def read_whole(spec: HttpTarget, body: bytes) -> Reply:
    text = decode(body)
    try:
        document = parse_json(text)
    except ValueError as error:
        if spec.response_path != "$" and text.lstrip().startswith(("{", "[")):
            raise wrong_shape(
                f"the reply is not valid JSON ({clip(str(error), 100)})", text, "Mend the agent."
            ) from None
        document = MISSING
    if spec.response_path == "$" and not isinstance(document, dict | list):
        return Reply(document if isinstance(document, str) else text)
    path = spec.response_path or (f"{OPENAI_MESSAGE}.content" if spec.is_openai else "response")
    reply = extras_of(spec, document)
    reply.output = first_at(document, (path,))
    if not reply.output and (said := first_at(document, ("error.message", "error"))):
        raise AgentError(f"The agent reported an error: {clip(as_text(said), 500)}")
    events_path = spec.events_path or "?"
    if reply.output is not None and not events_path.endswith("?") and follow(document, events_path) is MISSING:
        # Read as "no calls", a mistyped path would let "never calls this tool" pass for ever.
        advice = 'Correct "events_path" or, if the agent leaves it out when it calls no tool, end the path with "?".'
        raise wrong_shape(f'there is nothing at "{events_path}"', text, advice)
    if spec.is_openai and reply.output is None:
        reply.output = first_at(document, (f"{OPENAI_MESSAGE}.refusal",)) or ("" if reply.events else None)
    if reply.output is None:
        raise wrong_shape(f'there is no answer at "{path}"', text, _advice(document, text))
    return reply


def extras_of(spec: HttpTarget, document: Any) -> Reply:
    """Everything but the output."""
    paths = [spec.events_path.removesuffix("?")] if spec.events_path else _USUAL_EVENTS
    sources = [found for path in paths if (found := follow(document, path)) is not MISSING and found]
    return Reply(
        output=None,
        events=next(filter(tool_calls, sources), sources[0]) if len(sources) > 1 else next(iter(sources), None),
        context=first_at(document, (spec.context_path or "context",)),
        usage=first_at(document, (spec.usage_path or "usage",)),
        session=first_at(document, (spec.session_path,)) if spec.session_path else None,
    )


def wrong_shape(what: str, received: str, advice: str) -> AgentError:
    lines = clip(received.strip(), 500).split("\n")
    shown = "\n".join(lines[:6]) + (CUT if len(lines) > 6 else "")
    return AgentError(f"WrongShape: {what}. {advice} The agent sent:\n{shown or '(nothing)'}")


def _advice(document: Any, text: str) -> str:
    if isinstance(document, dict | list):
        path = likeliest_answer(document)
    else:
        path = "$" if text.strip() and not text.lstrip().startswith(("<", "{", "[")) else None
    if path is None:
        return 'By default the reply is JSON such as {"response": "Hello"}.'
    return f'Set "response_path: {path}" on the target.'


def likeliest_answer(document: Any) -> str | None:
    """The path of the text that looks most like an answer: by its key, and then by its length."""

    def rank(candidate: tuple[str, str]) -> tuple[int, int]:
        path, text = candidate
        key = path.rpartition(".")[2].lower()
        return next((len(_ANSWER_KEYS) - n for n, word in enumerate(_ANSWER_KEYS) if word in key), 0), len(text)

    texts = [text for text, _ in zip(_texts(document, ""), range(_MAX_CANDIDATES), strict=False)]
    texts = [(path, text) for path, text in texts if follow(document, path) == text and not _is_aside(path)]
    return max(texts, key=rank)[0] if texts else None


def _is_aside(path: str) -> bool:
    asides = ("error", "detail", "sources", "context", "documents", "events", "tool_calls")
    steps = path.lower().split(".")
    return any(step in asides for step in steps) or steps[-1] in ("type", "event", "id", "role", "status", "model")


def _texts(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path.removeprefix("."), value
    elif isinstance(value, dict) and path.count(".") < 8:
        for key, item in value.items():
            yield from _texts(item, f"{path}.{key}")
    elif isinstance(value, list) and value and path.count(".") < 8:
        # In a list of messages, the answer is the last.
        yield from _texts(value[-1], f"{path}.{0 if path.endswith('choices') else -1}")
