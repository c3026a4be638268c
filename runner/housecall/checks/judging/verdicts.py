"""The form of a judge's reply: its schema, its description in words, and its strict reading."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from housecall.protocol.text import well_formed
from housecall.providers.extraction import Unusable, find_object

_STRAY_VERDICT = re.compile(r"""\bpassed\\?["']?\s*:\s*\\?["']?(true|false)""", re.IGNORECASE)
_NUMBERED = re.compile(r"criterion_\d+")
_LAYOUT = re.compile(r"[\s\\]+")


class Verdict(NamedTuple):
    reason: str
    passed: bool


def _closed(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


@lru_cache(maxsize=128)
def verdict_schema(keys: tuple[str, ...]) -> dict[str, Any]:
    """Closed objects, every key required and no bounds: what all providers accept. The reason is written first."""
    return _closed(dict.fromkeys(keys, _closed({"reason": {"type": "string"}, "passed": {"type": "boolean"}})))


@lru_cache(maxsize=128)
def verdict_outline(keys: tuple[str, ...]) -> str:
    """For servers that ignore the schema. It is not valid JSON, so a model that copies it has given no verdict."""
    entries = (f'"{key}": {{"reason": <one or two sentences>, "passed": <true or false>}}' for key in keys)
    return "{" + ", ".join(entries) + "}"


def read_verdicts(reply: str, keys: Sequence[str], shown: str) -> list[Verdict]:
    """One verdict for each key, or Unusable. `shown` is the graded text, which a verdict must not be copied from."""
    found, source, prose = find_object(reply, keys)
    if _STRAY_VERDICT.search(prose):
        raise Unusable("it holds a second verdict outside the JSON object")
    if any(key not in keys and _NUMBERED.fullmatch(key) for key in found):
        raise Unusable("it grades a criterion that was not asked for")
    verdicts = [_read_verdict(key, found.get(key)) for key in keys]
    if "{" in shown and _LAYOUT.sub("", source) in _LAYOUT.sub("", shown):
        raise Unusable("it repeats a verdict that is written in the transcript")
    return verdicts


def _read_verdict(key: str, entry: Any) -> Verdict:
    if not isinstance(entry, dict):
        raise Unusable(f'"{key}" is missing, or is not an object')
    if not isinstance(entry.get("passed"), bool):
        raise Unusable(f'"passed" of "{key}" must be the JSON value true or false, without quotes')
    if not isinstance(entry.get("reason"), str):
        raise Unusable(f'"reason" of "{key}" must be text')
    return Verdict(well_formed(entry["reason"]).strip(), entry["passed"])
