"""A JSON value as JavaScript's `String()` writes it, which is the text that `args_match` searches."""

from decimal import Decimal
from typing import Any


def js_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return ",".join("" if item is None else js_text(item) for item in value)
    if isinstance(value, dict):
        return "[object Object]"
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else _number(value)


def _number(value: float) -> str:
    # Every number is a double there. By way of Decimal, a whole number that is too large becomes infinite.
    number = Decimal(repr(float(Decimal(value)))).normalize()
    if not number:
        return "0"
    return f"{number:f}" if -7 < number.adjusted() < 21 else f"{number:e}"
