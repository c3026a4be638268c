"""Put a streamed answer together, event by event."""

import time
from collections.abc import Callable
from typing import Any

from housecall.protocol.http_target import HttpTarget
from housecall.protocol.limits import MAX_ANSWER_BYTES, MAX_JSON_DEPTH, MAX_JSON_VALUES
from housecall.protocol.streams import StreamRule, StreamShape, ToolRule
from housecall.protocol.templates import follow
from housecall.protocol.text import as_text, clip
from housecall.targets.answers import too_large
from housecall.targets.base import AgentError
from housecall.targets.http.frames import DONE, Frame
from housecall.targets.http.openai_chunks import OpenAiChunks
from housecall.targets.http.replies import Reply, extras_of, likeliest_answer, wrong_shape
from housecall.targets.tool_events import CALL_KINDS, RESULT_KINDS, USUAL_PATHS, first_at

# For a part that the target gives no rule: the events that usually carry it, and where in them it usually is.
_USUAL: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "error": (("error",), ("error.message", "message", "error", "detail")),
    "step": (("step", "status", "progress"), ("label", "step", "status", "message", "name", "text", "content")),
    "tool_call": (CALL_KINDS, ()),
    "tool_result": (RESULT_KINDS, ()),
    "context": (("context", "sources", "documents"), ("context", "sources", "documents")),
    "answer": (("answer", "final", "result"), ("response", "answer", "output", "text", "content")),
    "text": (
        ("message", "token", "delta", "text", "content", "chunk", "text-delta"),
        ("delta", "token", "text", "content", "chunk", "response", "message.content", "data"),
    ),
    "done": (("done", "end"), ()),
}
_THINKING = ("thinking", "reasoning", "planning", "searching", "retrieving", "working")


class Assembly:
    def __init__(self, spec: HttpTarget, on_step: Callable[[str], None]) -> None:
        self._spec = spec
        self._rules = {part: getattr(spec.stream or StreamShape(), part) for part in _USUAL}
        self._on_step = on_step
        self._openai = OpenAiChunks()
        self._reply = Reply(output=None, events=[])
        self._pieces: list[str] = []
        self._size = 0
        # The events whose data is bare text: a later piece that happens to look like JSON is text too.
        self._plain_text: str | None = None
        self._first_events = ""
        self._sample: Frame | None = None
        self._promised_an_end = self._rules["done"] is not None
        self.done = False

    def add(self, frame: Frame) -> None:
        try:
            self._add(frame)
        except RecursionError:  # shallow enough to be parsed, and too deep to be written out again
            raise too_large(f"JSON nested deeper than {MAX_JSON_DEPTH}") from None

    def _add(self, frame: Frame) -> None:
        failure = _stated_error(frame)
        if self._plain_text == frame.sse_name:
            frame = frame._replace(name=frame.sse_name, data=frame.raw)
        if len(self._first_events) < 500:
            self._first_events += f"{frame.name}: {clip(frame.raw, 500)}\n"
        parts = [part for part, rule in self._rules.items() if rule and _picks(rule, frame)]
        # An unnamed event such as {"status": "thinking", "content": …} tells of a step, and is no part of the answer.
        if frame.name == "message" and not parts and first_at(frame.data, ("step", "status")) in _THINKING:
            frame = frame._replace(name="step")
        parts = parts or [part for part, (names, _) in _USUAL.items() if not self._rules[part] and frame.name in names]
        # As Ollama ends a stream. On any other event, "done" is about a step or a tool.
        flagged = not self._rules["done"] and frame.name == "message" and follow(frame.data, "done") is True
        self._promised_an_end |= frame.name == "message" and follow(frame.data, "done") is False
        self.done = frame.raw.strip() == DONE or "done" in parts or flagged
        if not (frame.whole or self.done):
            raise AgentError("StreamCut: the stream ended in the middle of an event.")
        if frame.raw.strip() == DONE:
            return
        if "error" in parts:
            failure = self._value("error", frame) or frame.raw or "(no message)"
        if failure:
            raise AgentError(f"The agent streamed an error: {clip(as_text(failure), 500)}")
        self._take_extras(frame, parts)
        if not self._rules["text"] and (text := self._openai.add(frame.data)) is not None:
            self._add_text(text)
            return
        for part in parts:
            self._take(part, frame)
        if isinstance(frame.data, dict) and set(parts) <= {"text"}:
            self._sample = self._sample or (frame if likeliest_answer(frame.data) else None)

    def _value(self, part: str, frame: Frame) -> Any:
        rule = self._rules[part]
        path = (rule and rule.path) or {"text": self._spec.response_path}.get(part)
        if path:
            return first_at(frame.data, (path,))
        return first_at(frame.data, _USUAL[part][1]) if isinstance(frame.data, dict) else frame.data

    def _take(self, part: str, frame: Frame) -> None:
        rule, value = self._rules[part], self._value(part, frame)
        if part == "text" and isinstance(value, str):
            if value and value is frame.raw:
                self._plain_text = frame.sse_name
            # A last event may give the whole answer once more.
            if not (self.done and value == "".join(self._pieces)):
                self._add_text(value)
        elif part == "answer" and value is not None:
            self._reply.output = value
            self._reply.first_token_at = self._reply.first_token_at or time.monotonic()
        elif part == "step" and value:
            self._on_step(as_text(value))
        elif part == "context":
            self._add_context(frame.data if value is None and not (rule and rule.path) else value)
        elif part in ("tool_call", "tool_result"):
            found = value if rule and rule.path else frame.data
            for event in found if isinstance(found, list) else [] if found is None else [found]:
                self._keep(self._reply.events, _tool_event(part, rule, event))

    def _take_extras(self, frame: Frame, parts: list[str]) -> None:
        """What a whole answer would hold beside its text may come in any event."""
        extras = extras_of(self._spec, frame.data)
        self._reply.usage = extras.usage or self._reply.usage
        self._reply.session = self._reply.session if extras.session is None else extras.session
        if "context" not in parts and not self._rules["context"]:
            self._add_context(extras.context)
        if isinstance(extras.events, list) and "tool_call" not in parts and not self._rules["tool_call"]:
            for event in extras.events:
                self._keep(self._reply.events, event)

    def _add_context(self, found: Any) -> None:
        if found is not None:
            self._reply.context = self._reply.context or []
            for passage in found if isinstance(found, list) else [found]:
                self._keep(self._reply.context, passage)

    def _keep(self, kept: list[Any], item: Any) -> None:
        self._grow(len(as_text(item)))
        if len(kept) >= MAX_JSON_VALUES:
            raise too_large(f"more than {MAX_JSON_VALUES:,} JSON values")
        kept.append(item)

    def _add_text(self, text: str) -> None:
        if text and self._reply.first_token_at is None:
            self._reply.first_token_at = time.monotonic()
        self._grow(len(text))
        if text or not self._pieces:
            self._pieces.append(text)

    def _grow(self, size: int) -> None:
        # The text, the events and the context each have the limit. make_answer holds them to it exactly.
        self._size += size
        if self._size + self._openai.size > 3 * MAX_ANSWER_BYTES:
            raise too_large()

    def finish(self) -> Reply:
        if not self.done and (self._promised_an_end or (self._openai.seen and not self._openai.finished)):
            raise AgentError("StreamCut: the stream ended before its last event, so the answer may not be whole.")
        reply = self._reply
        reply.events += self._openai.tool_calls()
        if reply.output is None and self._rules["answer"] is None and self._pieces:
            reply.output = "".join(self._pieces)
        if reply.output is None:
            raise wrong_shape("no event of the stream held the answer", self._first_events, self._advice())
        return reply

    def _advice(self) -> str:
        if self._sample is None:
            return 'Name the events that do on the target, as in "stream: {text: {event: token, path: text}}".'
        event = "" if self._sample.name == "message" else f"event: {clip(self._sample.name, 50)}, "
        return f'Set "stream: {{text: {{{event}path: {likeliest_answer(self._sample.data)}}}}}" on the target.'


def _picks(rule: StreamRule, frame: Frame) -> bool:
    if rule.event is None and rule.path is not None and first_at(frame.data, (rule.path,)) is None:
        return False
    names = (frame.name, *(follow(frame.data, key) for key in ("event", "type")))
    return rule.event in (None, *names) and all(follow(frame.data, path) == to for path, to in rule.where.items())


def _stated_error(frame: Frame) -> Any:
    """An unnamed event that is only an error, as OpenAI and Ollama send one."""
    return first_at(frame.data, ("error.message", "error")) if frame.name == "message" else None


def _tool_event(kind: str, rule: ToolRule | None, event: Any) -> dict[str, Any]:
    if isinstance(event, str):
        event = {"name" if kind == "tool_call" else "result": event}
    paths = {part: getattr(rule, f"{part}_path", None) for part in USUAL_PATHS}
    parts = {part: first_at(event, (path,) if path else USUAL_PATHS[part]) for part, path in paths.items()}
    return {"role": kind} | parts
