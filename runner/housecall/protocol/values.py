"""Read the value that a rule check compares with, or raise ValueError to say why it is unusable."""

import json
import unicodedata
from collections.abc import Callable, Hashable
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from housecall.protocol.numbers import MAX_DIGITS, final_number, spell
from housecall.protocol.patterns import compile_pattern, matches_everything
from housecall.protocol.schemas import Schema, prepare_schema
from housecall.protocol.text import as_text, clip, map_text

if TYPE_CHECKING:
    import regex


def read_needles(value: Any, trim: bool = False) -> list[str]:
    items = value if isinstance(value, list) else [value]
    items = [item.strip() if trim and isinstance(item, str) else item for item in items]
    if not items or any(item is None or item == "" for item in items):
        raise ValueError("every answer contains empty text, so this could not fail. Give the text to look for")
    return [as_text(item) for item in items]


def read_pattern(value: Any) -> "regex.Pattern[str]":
    if isinstance(value, list | dict):
        raise ValueError("a regular expression is one text. Put it in single quotes")
    source = comparable(as_text(value))
    pattern = compile_pattern(source)
    if matches_everything(source):
        raise ValueError(
            f'"{clip(source, 60)}" matches every answer, so this could not fail. Make it require some text'
        )
    return pattern


def read_number(value: Any, worked: bool = False) -> Fraction:
    """A `worked` value may be a whole solution, whose final number counts."""
    text = as_text(value).strip()
    shown = f'"{clip(text, 40)}"'
    number = None if isinstance(value, list | dict) else final_number(text)
    if number is None or not (worked or number.text == text.removeprefix("+").removesuffix(".")):
        raise ValueError(f"{shown} is not a number. Write one such as 42, -0.5 or 1e6, without a unit")
    shown = f'"{clip(number.text, 40)}"'
    if number.value is None:
        raise ValueError(f"{shown} has no exact value, or is past the limit of {MAX_DIGITS:,} digits. Write a decimal")
    if len(number.parts) > 1:
        raise ValueError(f"{shown} is not a number for certain: it may be a list. Write {spell(number.value)}")
    return number.value


def read_schema(schema: dict[str, Any]) -> Schema:
    return prepare_schema(json.dumps(map_text(schema, comparable)))


def comparable(text: str, ignore_case: bool = False) -> str:
    """An accent is the same whether it is part of its letter or, as macOS may store it, a character after it."""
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
