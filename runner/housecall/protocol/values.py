"""Read the value that a rule check compares with, or raise ValueError to say why it is unusable."""

import json
import re
import unicodedata
from collections.abc import Callable, Hashable
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, Any

from housecall.protocol.patterns import compile_pattern, matches_everything
from housecall.protocol.schemas import Schema, prepare_schema
from housecall.protocol.text import as_text, clip

if TYPE_CHECKING:
    import regex

_MINUS = "-\u2212\u2013\uff0d"
_SEPARATOR = r"(?:,|\{,\}|[\u00a0\u2009\u202f])"
NUMBER = re.compile(
    # A dash that joins two things, as in 3-5, 2026-01-02 or GPT-4, is no minus sign.
    rf"(?:(?<![\dA-Za-z\u00c0-\u024f%)\]\-])(?P<minus>[{_MINUS}])[$\u20ac\u00a3\u00a5]?)?"
    rf"(?P<digits>(?:[1-9]\d{{0,2}}(?:{_SEPARATOR}\d{{3}})+(?!\d)|\d+)(?:\.\d+)?|(?<![\dA-Za-z.])\.\d+)"
    rf"(?:[eE](?P<exponent>[{_MINUS}+]?\d+))?"
)
# Keeps exact arithmetic on a check's own value instant.
MAX_NUMBER_DIGITS = 1000


def read_needles(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not items or any(item is None or item == "" for item in items):
        raise ValueError("every answer contains empty text, so this could not fail. Give the text to look for")
    return [as_text(item) for item in items]


def read_pattern(value: Any) -> "regex.Pattern[str]":
    if isinstance(value, list | dict):
        raise ValueError("a regular expression is one text. Put it in single quotes")
    source = as_text(value)
    pattern = compile_pattern(source)
    if matches_everything(source):
        raise ValueError(
            f'"{clip(source, 60)}" matches every answer, so this could not fail. Make it require some text'
        )
    return pattern


def read_number(value: Any) -> Decimal:
    text = as_text(value).strip()
    plain = re.sub(r"^\+|(?<=\d)\.$", "", text)
    found = NUMBER.fullmatch(plain)
    if not found:
        raise ValueError(f'"{clip(text, 40)}" is not a number. Write one such as 42, -0.5 or 1e6, without a unit')
    number = number_in(found)
    if number is None or len(text) > MAX_NUMBER_DIGITS or abs(number.adjusted()) > MAX_NUMBER_DIGITS:
        raise ValueError(f'"{clip(text, 40)}" is past the limit of {MAX_NUMBER_DIGITS:,} digits. Use a shorter number')
    return number


def number_in(found: re.Match[str]) -> Decimal | None:
    """The exact value of a match of NUMBER, or None if its exponent is beyond any use."""
    digits = re.sub(_SEPARATOR, "", found["digits"])
    exponent = re.sub(f"[{_MINUS}]", "-", found["exponent"] or "0")
    try:
        return Decimal(f"{'-' if found['minus'] else ''}{digits}e{exponent}")
    except InvalidOperation:
        return None


def read_schema(schema: dict[str, Any]) -> Schema:
    return prepare_schema(json.dumps(schema))


def comparable(text: str, ignore_case: bool) -> str:
    """An accent is the same whether it is part of its letter or, as macOS may store it, a character after it."""
    composed = unicodedata.normalize("NFC", text)
    return unicodedata.normalize("NFC", composed.casefold()) if ignore_case else composed


def json_identity(value: Any, text_as: Callable[[str], str] = str) -> Hashable:
    """Equal for values that are the same JSON: true is not 1, 1 is 1.0, and keys have no order."""
    if isinstance(value, bool):
        return ("boolean", value)
    if isinstance(value, list):
        return ("list", *(json_identity(item, text_as) for item in value))
    if isinstance(value, dict):
        return frozenset((key, json_identity(item, text_as)) for key, item in value.items())
    same: Hashable = text_as(value) if isinstance(value, str) else value
    return same
