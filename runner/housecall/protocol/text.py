"""Text and JSON from outside, made safe to store and to send."""

import codecs
import difflib
import json
import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import pydantic_core

from housecall.protocol.limits import MAX_JSON_DEPTH, MAX_JSON_VALUES

# Marks every place where we cut text, so that redaction can find half of a secret beside it.
CUT = "…"

_SCALARS = frozenset({str, int, float, bool, type(None)})
_CONTAINERS = (list, dict)
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789+E", b"0000000000e")
_LONG_EXPONENT = re.compile(rb'0e000+(?![\w"])')
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which no UTF-8 file, socket or database takes."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Spell out control characters, so that text cannot steer a terminal or upset a text column."""
    if text.isascii() and text.isprintable():
        return text
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], well_formed(text).replace("\r\n", "\n"))


def clip(text: str, limit: int) -> str:
    """The start of the text, at most `limit` characters long."""
    return text if len(text) <= limit else text[: limit - 1] + CUT


def clip_start(text: str, limit: int) -> str:
    """The end of the text, at most `limit` characters long."""
    return text if len(text) <= limit else CUT + text[len(text) - limit + 1 :]


def preview(text: str, limit: int = 300) -> str:
    """The start of the text on one line, at most `limit` characters long."""
    return clip(" ".join(clip(text, 8 * limit).split()), limit)


def quote(text: object) -> str:
    return f'"{clip(str(text), 60)}"'


def listed(names: list[str]) -> str:
    return clip(", ".join(map(quote, names[:50])), 400)


def as_text(value: Any) -> str:
    """Text as it is, and any other JSON value as JSON."""
    if isinstance(value, str):
        return value
    return str(value) if type(value) is int else _ENCODER.encode(value)


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a JSON value with `change` applied to every key and string."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): map_text(item, change) for key, item in value.items()}
    return value


def decode(data: bytes) -> str:
    """As the codec utf-8-sig would, which is written in Python and several times slower."""
    return data.removeprefix(codecs.BOM_UTF8).decode(errors="replace")


def parse_json(source: str | bytes) -> Any:
    """Parse JSON into well-formed text and finite numbers, or raise ValueError.

    Bytes that are not UTF-8 and lone surrogates become U+FFFD; NaN, infinities and runaway nesting are refused.
    """
    if isinstance(source, bytes) and not may_overflow(source):
        # Three times as fast. What it will not take is mended, or refused in our words, below.
        with suppress(ValueError):
            return pydantic_core.from_json(source, allow_inf_nan=False, cache_strings="keys")
    text = decode(source) if isinstance(source, bytes) else well_formed(source)
    try:
        value = _DECODER.decode(text)
        return map_text(value, well_formed) if "\\ud" in text or "\\uD" in text else value
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def json_or(source: str | bytes, otherwise: Any) -> Any:
    """The parsed JSON, or `otherwise` if it is not valid."""
    try:
        return parse_json(source)
    except ValueError:
        return otherwise


def may_overflow(source: bytes) -> bool:
    """Whether it may hold a number too large for a float: one with a long exponent, or with very many digits."""
    shape = source.translate(_DIGITS_AS_ZEROS)
    return b"0" * 200 in shape or _LONG_EXPONENT.search(shape) is not None


def _finite(literal: str) -> float:
    number = float(literal)
    if not math.isfinite(number):
        raise ValueError(f"{clip(literal, 20)} is not a finite number")
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def dump_json(value: Any) -> bytes:
    """Compact, strict UTF-8 JSON of plain values and models."""
    return pydantic_core.to_json(value, inf_nan_mode="null")


def json_excess(value: Any, max_values: int = MAX_JSON_VALUES) -> str | None:
    """Which limit on JSON the value is past, in words, or None."""
    if type(value) in _SCALARS:
        return None
    if type(value) is dict and len(value) < max_values and _SCALARS.issuperset(map(type, value.values())):
        return None
    level, count = [value], 0
    for _ in range(MAX_JSON_DEPTH + 1):
        count += len(level)
        if count > max_values:
            return f"more than {max_values:,} JSON values"
        if _SCALARS.issuperset(map(type, level)):  # the last level, which is most of a value, takes no loop of ours
            return None
        level = [
            child
            for item in level
            if isinstance(item, _CONTAINERS)
            for child in (item.values() if isinstance(item, dict) else item)
        ]
        if not level:
            return None
    return f"JSON nested deeper than {MAX_JSON_DEPTH}"


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or failing that lists them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(word.lower(), names, n=1):
        return f'Did you mean "{nearest[0]}"?'
    return f"Use one of: {clip(', '.join(names), 300)}."
