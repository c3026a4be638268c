"""Read an OpenAPI document's schemas: the request that a route takes, and where its reply has the answer."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

from housecall.device.discovery.candidates import BEARER, NotAnAgentRoute
from housecall.protocol.suite.templates import PLACEHOLDER, follow, texts_in
from housecall.protocol.text import as_text, clip, json_excess
from housecall.targets.http.answer_detection import answer_path, word

# Schemas refer to themselves and to each other, so a small document can describe an endless one.
_MAX_DEPTH = 8
_MAX_STEPS = 3000

_CONTEXT_WORDS = ("context", "contexts", "sources", "documents", "sourcedocuments", "passages", "docs", "citations")
_MAX_ANSWER_DEPTH = 4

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
_MAX_BODY_DEPTH = 4


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


class Document:
    """Resolves an OpenAPI document's schemas, in a limited number of steps. Make one for each route."""

    def __init__(self, root: dict[str, Any]) -> None:
        self.root = root
        self._steps = 0

    def resolve(self, node: Any) -> dict[str, Any]:
        """Follows references within the document. One to anywhere else describes nothing."""
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise NotAnAgentRoute("its schema is too large to read")
        keys = mapping(node)
        for _ in range(_MAX_DEPTH):
            if not isinstance(reference := keys.get("$ref"), str):
                return keys
            found = self.root if reference.startswith("#/") else {}
            for step in reference.split("/")[1:]:
                found = mapping(found.get(unquote(step).replace("~1", "/").replace("~0", "~")))
            keys = found | {key: value for key, value in keys.items() if key != "$ref"}
        return {}

    def schema(self, node: Any) -> "Schema":
        return Schema(self, self._flatten(node, 0))

    def _flatten(self, node: Any, depth: int) -> dict[str, Any]:
        """`allOf` is merged. Of alternatives, text is preferred, and then the first that is not null."""
        flat = self.resolve(node)
        if depth >= _MAX_DEPTH:
            return flat
        options = [self._flatten(option, depth + 1) for option in listed(flat.get("anyOf") or flat.get("oneOf"))]
        options.sort(key=lambda option: (option.get("type") == "null", option.get("type") != "string"))
        for part in [*options[:1], *(self._flatten(part, depth + 1) for part in listed(flat.get("allOf")))]:
            properties = mapping(part.get("properties")) | mapping(flat.get("properties"))
            required = listed(part.get("required")) + listed(flat.get("required"))
            flat = part | flat | {"properties": properties, "required": required}
        return flat


@dataclass(frozen=True)
class Schema:
    document: Document
    keys: dict[str, Any]

    @property
    def kind(self) -> str | None:
        written = self.keys.get("type")
        kinds = [kind for kind in listed(written) or [written] if isinstance(kind, str) and kind != "null"]
        return "string" if "string" in kinds else kinds[0] if kinds else "object" if self.names else None

    @property
    def names(self) -> list[str]:
        return list(mapping(self.keys.get("properties")))

    @property
    def items(self) -> "Schema":
        return self.document.schema(self.keys.get("items"))

    @property
    def is_free_text(self) -> bool:
        return self.kind in ("string", None) and not self.keys.keys() & {"enum", "const", "format", "contentMediaType"}

    def requires(self, name: str) -> bool:
        return name in listed(self.keys.get("required"))

    def field(self, name: str) -> "Schema":
        return self.document.schema(mapping(self.keys.get("properties")).get(name))

    def named(self, words: tuple[str, ...]) -> list[str]:
        """The fields that are called by one of these words, in the order of the words."""
        names = [name for name in self.names if word(name) in words]
        return sorted(names, key=lambda name: words.index(word(name)))


def answer_paths(schema: Schema) -> dict[str, str]:
    """The target's `response_path` and `context_path`. Empty unless the schema leaves no doubt where the answer is."""
    example = _example(schema, 0)
    if not (path := answer_path(example, "")):
        return {}
    return {"response_path": path} | ({"context_path": found} if (found := context_path(example, path)) else {})


def context_path(document: Any, answer_at: str) -> str | None:
    """A list of passages beside the answer, or else at the top. None for the one that is read by default."""
    for parent in (answer_at.rpartition(".")[0], ""):
        for name, value in mapping(follow(document, parent)).items():
            if word(name) in _CONTEXT_WORDS and name.isidentifier() and isinstance(value, list):
                return None if (path := f"{parent}.{name}".removeprefix(".")) == "context" else path
    return None


def _example(schema: Schema, depth: int) -> Any:
    if depth > _MAX_ANSWER_DEPTH:
        return None
    if schema.kind == "array":
        return [_example(schema.items, depth + 1)]
    if schema.names:
        return {name: _example(schema.field(name), depth + 1) for name in schema.names if name != "role"}
    return "some text" if schema.kind == "string" and schema.is_free_text else None


def is_plain(value: Any) -> bool:
    """Whether a value from outside would be sent as it is. Templates have no way to escape a placeholder."""
    return not json_excess(value, 200) and not any(PLACEHOLDER.search(text) for text in texts_in(value))


def is_name(name: Any) -> bool:
    """Whether a server's name for a model or an app is safe to write into a target."""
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
        if allowed or depth > _MAX_BODY_DEPTH:
            raise NotAnAgentRoute(f'no usable value is known for its field "{clip(name, 40)}"')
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


class Parameters:
    """A route's path, query and headers. Its variables all start with AGENT_, so it cannot ask for the user's keys."""

    def __init__(self, document: Document, path: str, item: dict[str, Any], reader: BodyReader) -> None:
        self._document = document
        self._path = path
        self._post: dict[str, Any] = item["post"]
        self._reader = reader
        written = listed(item.get("parameters")) + listed(self._post.get("parameters"))
        self._parameters = [document.resolve(parameter) for parameter in written]

    def placed(self, place: str) -> dict[str, dict[str, Any]]:
        return {str(one.get("name")): one for one in self._parameters if one.get("in") == place}

    def filled_path(self) -> str:
        parts = re.split(r"\{([^{}/]+)\}", self._path)
        if any(word(name) not in CONVERSATION_WORDS for name in parts[1::2]):
            raise NotAnAgentRoute("its path needs a value that only you know")
        return CONVERSATION.join(quote(part, safe="/:@") for part in parts[::2])

    def input_in_query(self) -> str | None:
        words = INPUT_WORDS + (VAGUE_WORDS if self._reader.vague else ())
        return next((name for name in self.placed("query") if word(name) in words), None)

    def query(self, *, carries_input: bool) -> str:
        pairs = {}
        for name, parameter in self.placed("query").items():
            if carries_input and name == self.input_in_query():
                pairs[name] = INPUT
            elif word(name) in CONVERSATION_WORDS:
                pairs[name] = CONVERSATION
            elif parameter.get("required"):
                value = self._reader.value(name, self._document.schema(parameter.get("schema")))
                pairs[name] = value if value == CONVERSATION else quote(as_text(value), safe="")
        for scheme in self._schemes():
            if scheme.get("in") == "query":
                pairs[str(scheme.get("name"))] = "${AGENT_API_KEY}"
        return "?" + "&".join(f"{quote(name, safe='')}={value}" for name, value in pairs.items()) if pairs else ""

    def _schemes(self) -> list[dict[str, Any]]:
        root = self._document.root
        ways = listed(self._post.get("security", root.get("security")))
        known = mapping(mapping(root.get("components")).get("securitySchemes") or root.get("securityDefinitions"))
        return [self._document.resolve(known.get(name)) for name in mapping(ways[0])] if ways and all(ways) else []

    def headers(self) -> dict[str, str]:
        headers = {}
        for name, parameter in self.placed("header").items():
            bare = word(name.lower().removeprefix("x-"))
            if bare in CONVERSATION_WORDS:
                headers[name] = CONVERSATION
            elif parameter.get("required") and bare == "authorization":
                headers |= BEARER
            elif parameter.get("required"):
                headers[name] = "${AGENT_" + re.sub("[^A-Z0-9]", "_", name.upper().removeprefix("X-")) + "}"
        for scheme in self._schemes():
            if "basic" in (scheme.get("type"), str(scheme.get("scheme")).lower()):
                headers["Authorization"] = "Basic ${AGENT_BASIC_AUTH}"
            elif scheme.get("type") != "apiKey":
                headers |= BEARER
            elif scheme.get("in") == "header":
                headers[str(scheme.get("name"))] = "${AGENT_API_KEY}"
            elif scheme.get("in") == "cookie":
                headers["Cookie"] = quote(str(scheme.get("name")), safe="") + "=${AGENT_API_KEY}"
        return headers
