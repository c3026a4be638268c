"""Make a graded result fit to leave the device: without secrets, and small enough to store."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from housecall.protocol.limits import MAX_REQUEST_BYTES
from housecall.protocol.results import TrialResult
from housecall.protocol.text import clip, dump_json, map_text
from housecall.redaction import Redactor

# Every answer is within its own limit, but a long conversation of large ones might not fit into one request.
MAX_RESULT_BYTES = MAX_REQUEST_BYTES // 2

_IDENTIFIERS = {
    "case_id",
    "outcome",
    "type",
    "refused",
    "collection",
    "at",
    "sha256",
    "media_type",
    "witnesses",
    "whole",
}
_NUMBERS = (int, float)


class Encoded(NamedTuple):
    """A result with its JSON, which is written once for the search for secrets, the journal and the server."""

    result: TrialResult
    json: bytes

    @classmethod
    def of(cls, result: TrialResult) -> Self:
        return cls(result, dump_json(result))


def scrub(result: TrialResult, redact: Redactor) -> Encoded:
    encoded = Encoded.of(result)
    if not redact.may_change(encoded.json):
        return encoded  # as nearly every one is, and walking through it would cost many times more
    return Encoded.of(_rewrite(result, redact))


def shorten(result: TrialResult, size: int) -> TrialResult:
    """Cut its longest texts until it is no larger than `size` bytes, or as small as it gets."""
    for limit in (2**17, 2**13, 2**9, None):
        if len(dump_json(result)) <= size:
            return result
        if limit:
            result = _rewrite(result, partial(clip, limit=limit))
    return result.model_copy(update={"transcript": [], "history": []})


def _rewrite(value: Any, change: Callable[[str], str]) -> Any:
    """Change free text at any depth, leaving alone our own keys and what identifies the trial."""
    # The plain types come first, since asking whether something is a model is many times slower.
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_rewrite(item, change) for item in value]
    if not isinstance(value, BaseModel):
        return map_text(value, change)
    changed = {
        name: new
        for name, old in vars(value).items()
        if old and not isinstance(old, _NUMBERS) and name not in _IDENTIFIERS
        if (new := _rewrite(old, change)) is not old and new != old
    }
    return value.model_copy(update=changed) if changed else value
