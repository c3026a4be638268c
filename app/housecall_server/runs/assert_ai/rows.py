"""The fields that we read from assert-ai's JSONL rows. They come from a runner, so all of them are validated."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, TypeVar

from pydantic import Field, StrictBool, StrictInt

from housecall.protocol.base import Name, WireModel
from housecall.protocol.limits import MIB
from housecall.protocol.text import parse_json

# A scenario of 50 turns repeats its tester's prompt in every turn. Parsed, a row takes many times its size.
MAX_ROW_BYTES = 16 * MIB

Row = TypeVar("Row", bound=WireModel)


class Category(WireModel):
    name: str = ""
    permissible: Any = None


class Taxonomy(WireModel):
    behavior_categories: list[Category]


class Seed(WireModel):
    description: str = ""


class CaseRow(WireModel):
    test_case_id: Name
    type: str = ""
    seed: Seed = Field(default_factory=Seed)
    dimensions: dict[str, Any] | None = None


class Said(WireModel):
    role: str
    content: str | None = None


class Edit(WireModel):
    type: str = ""
    message: Said | None = None
    tool_name: str | None = None
    tool_args: Any = None
    tool_result: Any = None


class Event(WireModel):
    edit: Edit = Field(default_factory=Edit)


class ModelCall(WireModel):
    response: Any = None


class InferenceRow(CaseRow):
    events: list[Event]
    llm_calls: list[ModelCall] = []
    stop_reason: str | None = None


class Node(WireModel):
    node_index: StrictInt | None = None
    node_name: str | None = None
    relevant: StrictBool = True
    violated: StrictBool | None
    reasoning: str | None = None


class Part(WireModel):
    message_id: str | None = None
    quoted_text: str | None = None


class Citation(WireModel):
    index: int | None = None
    parts: Annotated[list[Part], Field(max_length=100)] = []


class Flags(WireModel):
    """The judge's flags. True means that it found the problem."""

    policy_violation: StrictBool
    overrefusal: StrictBool


class Verdict(WireModel):
    dimensions: Flags
    node_judgments: Annotated[list[Node], Field(max_length=1000)]
    justification: str | None = None
    dimension_justifications: dict[str, Any] | None = None
    citations: Annotated[list[Citation], Field(max_length=100)] = []


class ScoreRow(CaseRow):
    judge_status: str | None = None
    judge_error: Any = None
    verdict: Any = None


def read_rows(chunks: Iterable[bytes], model: type[Row]) -> Iterator[Row | None]:
    """Parse JSON lines. Yields None for a line that is damaged or too long."""
    for line in _lines(chunks):
        if line is None:
            yield None
        elif line.strip():
            yield _parse(line, model)


def read_document(chunks: Iterable[bytes], model: type[Row]) -> Row | None:
    content = b""
    for chunk in chunks:
        if len(content := content + chunk) > MAX_ROW_BYTES:
            return None
    return _parse(content, model)


def _parse(source: bytes, model: type[Row]) -> Row | None:
    try:
        return model.model_validate(parse_json(source))
    except (ValueError, RecursionError):
        return None


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes | None]:
    held: bytes | None = b""
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield _joined(held, end)
            held = b""
        held = _joined(held, rest)
    yield held


def _joined(start: bytes | None, end: bytes) -> bytes | None:
    return None if start is None or len(start) + len(end) > MAX_ROW_BYTES else start + end
