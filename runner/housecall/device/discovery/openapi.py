"""Read the schemas of an OpenAPI document, and find the answer in a reply or its schema."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from housecall.device.discovery.candidates import Unfit
from housecall.protocol.suite.templates import follow
from housecall.targets.http.hints import answer_path, word

# Schemas refer to themselves and to each other, so a small document can describe an endless one.
_MAX_DEPTH = 8
_MAX_STEPS = 3000


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


class Document:
    """Make one for each route: it bounds the work that is spent on it."""

    def __init__(self, root: dict[str, Any]) -> None:
        self.root = root
        self._steps = 0

    def resolve(self, node: Any) -> dict[str, Any]:
        """Follows references within the document. One to anywhere else describes nothing."""
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise Unfit("its schema is too large to read")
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


_CONTEXT_WORDS = ("context", "contexts", "sources", "documents", "sourcedocuments", "passages", "docs", "citations")
_MAX_ANSWER_DEPTH = 4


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
