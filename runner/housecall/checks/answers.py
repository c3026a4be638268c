"""How the rule checks read an answer, and quote things in their reasons."""

import asyncio
import json
from collections.abc import Callable
from typing import Any, TypeVar

from housecall.checks.base import Evidence, Ungraded
from housecall.protocol.text import clip, parse_json

T = TypeVar("T")

_SHOWN_CHARS = 120
# Higher, and heartbeats and other answers wait behind one answer full of numbers.
_ON_LOOP_CHARS = 8000


def show(value: Any, limit: int = _SHOWN_CHARS) -> str:
    """Text in quotes and other values as JSON, so that 7 and "7" look different."""
    if isinstance(value, str):
        return f'"{clip(value, limit)}"'
    return clip(json.dumps(value, ensure_ascii=False), limit)


def answer_as_json(evidence: Evidence) -> Any:
    """The answer's JSON value. Raises ValueError, with a reason to show, if it has none."""
    if not isinstance(evidence.output, str):
        return evidence.output
    text = evidence.output.strip()
    try:
        return parse_json(text)
    except ValueError as error:
        cause = "it is wrapped in a code fence" if text.startswith("```") else clip(str(error), 100)
        raise ValueError(f"the answer {show(text)} is not JSON ({cause})") from None


async def without_blocking(read: Callable[[str], T], text: str) -> T:
    return read(text) if len(text) <= _ON_LOOP_CHARS else await asyncio.to_thread(read, text)


def unclear(written: str, wanted: str) -> Ungraded:
    return Ungraded(
        f"the answer has {show(written)}, which may or may not mean {show(wanted)}. "
        "Say in the input how to write the answer, or have a judge compare them"
    )
