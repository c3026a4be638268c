"""Work out where an answer and its context are, from the schema of what a route gives."""

import re
from collections.abc import Iterator

from housecall.device.discovery.schemas import Schema, word

CONTEXT_WORDS = ("context", "contexts", "sources", "documents", "sourcedocuments", "passages", "docs", "citations")
_ANSWER_WORDS = ("response", "answer", "reply", "output", "completion", "content", "text", "result", "message")
_ASIDES = (*CONTEXT_WORDS, "error", "detail", "events", "toolcalls", "usage", "metadata", "history", "steps")
_ABOUT_THE_ANSWER = re.compile(r"(id|type|time|at|format|status|code|model|url|reason)$")
_KEY = re.compile(r"\w[\w -]*")  # one that a path can name
_MAX_DEPTH = 3


def answer_paths(schema: Schema) -> dict[str, str]:
    """The target's `response_path` and `context_path`. Empty if the schema does not say where the answer is."""
    if schema.kind == "string":
        return {"response_path": "$"}
    fields = list(_fields(schema, ()))
    texts = [path for path, field in fields if field.kind == "string" and field.is_free_text]
    ranked = [(rank, path) for path in texts if (rank := _rank(path)) is not None]
    if not ranked:
        return {}
    paths = {"response_path": ".".join(min(ranked, key=lambda entry: entry[0])[1])}
    for path, field in sorted(fields, key=lambda entry: len(entry[0])):
        if word(path[-1]) in CONTEXT_WORDS and field.kind in ("array", "string"):
            return paths | {"context_path": ".".join(path)}
    return paths


def _rank(path: tuple[str, ...]) -> tuple[int, bool, int] | None:
    """Lower is likelier."""
    key = word(path[-1])
    if _ABOUT_THE_ANSWER.search(key) or key.startswith(("user", "input")) or any(word(s) in _ASIDES for s in path):
        return None
    places = [place for place, known in enumerate(_ANSWER_WORDS) if known in key]
    return (places[0], key not in _ANSWER_WORDS, len(path)) if places else None


def _fields(schema: Schema, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Schema]]:
    if len(path) > _MAX_DEPTH or (path and word(path[-1]) in _ASIDES):
        return
    if schema.kind == "array":
        # In a list of messages, the answer is the last.
        yield from _fields(schema.items, (*path, "0" if path[-1:] == ("choices",) else "-1"))
    for name in filter(_KEY.fullmatch, schema.names):
        field = schema.field(name)
        yield (*path, name), field
        yield from _fields(field, (*path, name))
