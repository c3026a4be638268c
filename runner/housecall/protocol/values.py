"""Read the value that a rule check compares with, or raise ValueError to say why it is unusable."""

from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, Any

from housecall.protocol.text import as_text, clip

if TYPE_CHECKING:
    import regex


def read_needles(value: Any) -> list[str]:
    needles = [as_text(item) for item in (value if isinstance(value, list) else [value])]
    if not needles or not all(needles):
        raise ValueError("every answer contains empty text, so this could not fail. Give the text to look for")
    return needles


def read_pattern(value: Any) -> "regex.Pattern[str]":
    import regex

    try:
        return regex.compile(as_text(value))
    except regex.error as error:
        raise ValueError(f"not a regular expression: {error}") from None


def read_number(value: Any) -> Decimal:
    try:
        return Decimal(as_text(value))
    except InvalidOperation:
        raise ValueError(f'"{clip(as_text(value), 40)}" is not a number') from None


def read_schema(schema: dict[str, Any]) -> None:
    import jsonschema

    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a JSON Schema: {error.message}") from None
