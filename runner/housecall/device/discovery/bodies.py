"""Work out a target's `body` from the schema of what a route takes."""

from dataclasses import dataclass, field
from typing import Any

from housecall.device.discovery.candidates import Unfit
from housecall.device.discovery.schemas import Schema, listed
from housecall.protocol.templates import PLACEHOLDER, texts_in
from housecall.protocol.text import clip, json_excess
from housecall.targets.http.hints import word

INPUT, CONVERSATION = "{{input}}", "{{conversation_id}}"

INPUT_WORDS = ("message", "input", "prompt", "question", "query", "usermessage", "userinput", "userquery", "chatinput")
# Any service that stores text has these, so they count only where the route's name speaks for an agent.
VAGUE_WORDS = ("text", "content", "inputtext", "msg", "q")
CONVERSATION_WORDS = ("threadid", "conversationid", "sessionid", "chatid", "thread", "session", "conversation")
_HISTORY_WORDS = ("history", "chathistory", "conversationhistory", "messagehistory", "messages")
_WRAPPER_WORDS = ("input", "inputs", "message", "data", "payload", "request", "body")
_OF_A_FORMAT = {
    "uuid": CONVERSATION,
    "uuid4": CONVERSATION,
    "email": "housecall@example.com",
    "date": "2025-01-01",
    "date-time": "2025-01-01T12:00:00Z",
    "uri": "https://example.com/",
}
_MAX_DEPTH = 4


def is_plain(value: Any) -> bool:
    """Whether a value from outside would be sent as it is. Templates have no way to escape a placeholder."""
    return not json_excess(value, 200) and not any(PLACEHOLDER.search(text) for text in texts_in(value))


def is_name(name: Any) -> bool:
    """Whether a server's name for a model or an app can stand in a target."""
    return isinstance(name, str) and 0 < len(name.strip()) <= 100 and name.isprintable() and is_plain(name)


@dataclass
class BodyReader:
    vague: bool
    takes: str = ""  # the field that carries a case's input
    made_up: list[str] = field(default_factory=list)

    def read(self, schema: Schema, depth: int = 0) -> dict[str, Any] | None:
        """None if no field could carry a case's input."""
        body = self._input(schema, depth)
        return None if body is None else self.complete(schema, body, depth)

    def _input(self, schema: Schema, depth: int) -> dict[str, Any] | None:
        words = INPUT_WORDS + (VAGUE_WORDS if self.vague or depth else ())
        options: list[tuple[str, Any]] = [(n, INPUT) for n in schema.named(words) if schema.field(n).is_free_text]
        options += [(name, _messages(schema.field(name))) for name in schema.named(("messages", "input"))]
        if options := [option for option in options if option[1]]:
            self.takes, template = min(options, key=lambda option: not schema.requires(option[0]))
            return {self.takes: template}
        for name in schema.named(_WRAPPER_WORDS) if depth < 2 else ():
            if inner := self.read(schema.field(name), depth + 1):
                self.takes = f"{name}.{self.takes}"
                return {name: inner}
        return None

    def complete(self, schema: Schema, body: dict[str, Any], depth: int = 0) -> dict[str, Any]:
        """Add the conversation's id, its history, and whatever else is required."""
        has_all_turns = "{{messages}}" in body.values()
        for name in schema.named(CONVERSATION_WORDS):
            if schema.field(name).kind in ("string", None):
                body[name] = CONVERSATION
        for name in () if has_all_turns else schema.named(_HISTORY_WORDS):
            if name not in body and _holds_turns(schema.field(name)):
                body[name] = "{{history}}"
                break
        for name in schema.names:
            if name not in body and schema.requires(name):
                body[name] = self.value(name, schema.field(name), depth)
        return body

    def value(self, name: str, schema: Schema, depth: int = 0) -> Any:
        """Something valid for a required field that says nothing about the case."""
        keys = schema.keys
        if (
            word(name) == "role"
            and not keys.keys() & {"const", "default"}
            and "user" in listed(keys.get("enum", ["user"]))
        ):
            return "user"
        if word(name) == "userid" and schema.is_free_text:
            return CONVERSATION  # one user for all trials would let an agent's memory join them
        allowed = [keys["const"]] if "const" in keys else listed(keys.get("enum"))
        offered = [keys.get("default"), keys.get("example"), *listed(keys.get("examples")), *allowed]
        for value in offered:
            if value is not None and is_plain(value) and (not allowed or value in allowed):
                return value
        if allowed or depth > _MAX_DEPTH:
            raise Unfit(f'no usable value is known for its field "{clip(name, 40)}"')
        if schema.kind == "object":
            return self.complete(schema, {}, depth + 1)
        self.made_up.append(name)
        if schema.kind in ("integer", "number"):
            least, most = (keys.get(key) for key in ("minimum", "maximum"))
            number = max(1, least) if isinstance(least, int | float) else 1
            number = min(number, most) if isinstance(most, int | float) else number
            return int(number) if schema.kind == "integer" else number
        if schema.kind in ("array", "boolean"):
            return [] if schema.kind == "array" else False
        return _OF_A_FORMAT.get(str(keys.get("format")), "housecall")


def _holds_turns(schema: Schema) -> bool:
    """Whether it is a list that takes {role, content} objects."""
    if schema.kind != "array":
        return False
    items = schema.items
    if not items.names:
        return items.kind in ("object", None)
    others = [name for name in items.names if name not in ("role", "content")]
    return {"role", "content"} <= set(items.names) and not any(map(items.requires, others))


def _messages(schema: Schema) -> Any:
    """The whole conversation, or only its last turn where messages have a form of their own."""
    if _holds_turns(schema):
        return "{{messages}}"
    if schema.kind != "array":
        return None
    if schema.items.kind == "string":
        return [INPUT]
    texts = [name for name in schema.items.named(VAGUE_WORDS + INPUT_WORDS) if schema.items.field(name).is_free_text]
    return [BodyReader(vague=True).complete(schema.items, {texts[0]: INPUT}, 1)] if texts else None
