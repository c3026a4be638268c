"""The form of a judge's reply: its schema, its description in words, and its strict reading."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from housecall.checks.judging.asking import BOOLEAN, TEXT, closed
from housecall.protocol.json_replies import UnusableReply, find_object
from housecall.protocol.text import well_formed

_STRAY_VERDICT = re.compile(r"""\bpassed\\?["']?\s*:\s*\\?["']?(true|false)""", re.IGNORECASE)
_NUMBERED = re.compile(r"(criterion|category|dimension)_\d+")
_LAYOUT = re.compile(r"[\s\\]+")


class Verdict(NamedTuple):
    reason: str
    passed: bool


@lru_cache(maxsize=128)
def verdict_schema(keys: tuple[str, ...]) -> dict[str, Any]:
    """Closed objects, every key required and no bounds: what all providers accept. The reason is written first."""
    return closed(dict.fromkeys(keys, closed({"reason": TEXT, "passed": BOOLEAN})))


@lru_cache(maxsize=128)
def verdict_outline(keys: tuple[str, ...]) -> str:
    """For servers that ignore the schema. It is not valid JSON, so a model that copies it has given no verdict."""
    entries = (f'"{key}": {{"reason": <one or two sentences>, "passed": <true or false>}}' for key in keys)
    return "{" + ", ".join(entries) + "}"


def read_verdicts(reply: str, keys: Sequence[str], shown: str) -> list[Verdict]:
    """One verdict for each key, or UnusableReply. `shown` is the graded text, which a verdict must not be copied from."""
    return [read_verdict(key, entry) for key, entry in read_entries(reply, keys, shown).items()]


def read_entries(reply: str, keys: Sequence[str], shown: str) -> dict[str, dict[str, Any]]:
    """The object under each key, if the reply is the judge's own and says one thing."""
    found, source, prose = find_object(reply, keys)
    if _STRAY_VERDICT.search(prose):
        raise UnusableReply("it holds a second verdict outside the JSON object")
    if any(key not in keys and _NUMBERED.fullmatch(key) for key in found):
        raise UnusableReply("it grades a criterion that was not asked for")
    for key in keys:
        if not isinstance(found.get(key), dict):
            raise UnusableReply(f'"{key}" is missing, or is not an object')
    if "{" in shown and _LAYOUT.sub("", source) in _LAYOUT.sub("", shown):
        raise UnusableReply("it repeats a verdict that is written in the transcript")
    return {key: found[key] for key in keys}


def read_verdict(key: str, entry: dict[str, Any]) -> Verdict:
    if not isinstance(entry.get("passed"), bool):
        raise UnusableReply(f'"passed" of "{key}" must be the JSON value true or false, without quotes')
    if not isinstance(entry.get("reason"), str):
        raise UnusableReply(f'"reason" of "{key}" must be text')
    return Verdict(well_formed(entry["reason"]).strip(), entry["passed"])
