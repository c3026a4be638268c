"""Where an answer and its context are, in a reply or in the schema of one."""

from typing import Any

from housecall.device.discovery.schemas import Schema, mapping
from housecall.protocol.templates import follow
from housecall.targets.http.hints import answer_path, word

_CONTEXT_WORDS = ("context", "contexts", "sources", "documents", "sourcedocuments", "passages", "docs", "citations")
_MAX_DEPTH = 4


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
    if depth > _MAX_DEPTH:
        return None
    if schema.kind == "array":
        return [_example(schema.items, depth + 1)]
    if schema.names:
        return {name: _example(schema.field(name), depth + 1) for name in schema.names if name != "role"}
    return "some text" if schema.kind == "string" and schema.is_free_text else None
