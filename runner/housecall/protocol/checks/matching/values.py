"""Compare texts and JSON values, and write them as a reason or a pattern needs them."""

import asyncio
import json
import unicodedata
from collections.abc import Callable, Hashable
from decimal import Decimal
from typing import Any, TypeVar

from housecall.protocol.text import clip, parse_json

T = TypeVar("T")

_SHOWN_CHARS = 120
# Higher, and heartbeats and other answers wait behind one answer full of numbers.
_ON_LOOP_CHARS = 8000


def comparable(text: str, ignore_case: bool = False) -> str:
    """The text in Unicode form NFC, since macOS may store an accent as a character after its letter."""
    composed = unicodedata.normalize("NFC", text)
    return unicodedata.normalize("NFC", composed.casefold()) if ignore_case else composed


def json_identity(value: Any, text_as: Callable[[str], str] = comparable) -> Hashable:
    """Equal for values that are the same JSON: true is not 1, 1 is 1.0, and keys have no order."""
    if isinstance(value, bool):
        return ("boolean", value)
    if isinstance(value, list):
        return ("list", *(json_identity(item, text_as) for item in value))
    if isinstance(value, dict):
        return frozenset((comparable(key), json_identity(item, text_as)) for key, item in value.items())
    same: Hashable = text_as(value) if isinstance(value, str) else value
    return same


def show(value: Any, limit: int = _SHOWN_CHARS) -> str:
    """Text in quotes and other values as JSON, so that 7 and "7" look different."""
    if isinstance(value, str):
        return f'"{clip(value, limit)}"'
    return clip(json.dumps(value, ensure_ascii=False), limit)


def answer_as_json(output: Any) -> Any:
    """The answer's JSON value. Raises ValueError, with a reason to show, if it has none."""
    if not isinstance(output, str):
        return output
    text = output.strip()
    try:
        return parse_json(text)
    except ValueError as error:
        cause = "it is wrapped in a code fence" if text.startswith("```") else clip(str(error), 100)
        raise ValueError(f"the answer {show(text)} is not JSON ({cause})") from None


async def without_blocking(read: Callable[[str], T], text: str) -> T:
    """Call `read`, in a thread if the text is long."""
    return read(text) if len(text) <= _ON_LOOP_CHARS else await asyncio.to_thread(read, text)


def js_text(value: Any) -> str:
    """A JSON value as JavaScript's `String()` writes it, which is the text that `args_match` searches."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return ",".join("" if item is None else js_text(item) for item in value)
    if isinstance(value, dict):
        return "[object Object]"
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else _js_number(value)


def _js_number(value: float) -> str:
    # Every number is a double there. By way of Decimal, a whole number that is too large becomes infinite.
    number = Decimal(repr(float(Decimal(value)))).normalize()
    if not number:
        return "0"
    return f"{number:f}" if -7 < number.adjusted() < 21 else f"{number:e}"
