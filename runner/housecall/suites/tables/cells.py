"""A workbook's number, date or text as the text that its author saw, or as near to it as is certain."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

# A spreadsheet keeps 15 digits. More than that are the noise of binary fractions.
_DIGITS = 15
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")
_LITERAL = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]')
_UNSEEN = re.compile(r'"[^"]*"|\\.|(_.|\[[A-Za-z]+\d*\])')
_PLAIN_FORMAT = re.compile(r"#*(?P<whole>0*)(\.(?P<fraction>0*)#*)?%?")
_ISO_FORMATS = ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "hh:mm:ss")

_AS_TEXT = "To keep it as typed, format the column as Text and type it again."


class Shown(NamedTuple):
    """`doubt` says how `text` may differ from what was typed or is shown. It has a {} for the text."""

    text: str
    doubt: str | None = None


def plain_text(stored: str) -> str:
    text = _ESCAPED_CONTROL.sub(lambda found: chr(int(found[1], 16)), stored) if "_x" in stored else stored
    return text.replace("\r\n", "\n").replace("\r", "\n")


def shown(value: object, number_format: str) -> Shown:
    if isinstance(value, str):
        return Shown(plain_text(value))
    if isinstance(value, bool):
        return Shown("TRUE" if value else "FALSE")
    if isinstance(value, int | float):
        return _number(value, number_format)
    if isinstance(value, date | time | timedelta):
        exact = number_format.replace("\\", "").lower().removesuffix(";@") in _ISO_FORMATS
        return Shown(_moment(value), None if exact else f"is a date or a time, and is read as {{}}. {_AS_TEXT}")
    return Shown("")


def _moment(value: date | time | timedelta) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' if value < timedelta() else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)


class _Format(NamedTuple):
    """`zeros` and `decimals` are the fewest digits shown before and after the point."""

    percent: bool
    plain: bool
    zeros: int = 0
    decimals: int = 0
    rounds_to: int | None = None


@lru_cache(maxsize=1024)
def _read_format(number_format: str) -> _Format:
    section = _UNSEEN.sub(lambda found: "" if found[1] else found[0], number_format[:255]).split(";")[0].strip()
    if section.lower() in ("general", "@"):
        return _Format(percent=False, plain=True)
    percent = "%" in _LITERAL.sub("", section)
    if found := _PLAIN_FORMAT.fullmatch(section):
        return _Format(percent, True, len(found["whole"]), len(found["fraction"] or ""), len((found[2] or ".")[1:]))
    return _Format(percent, plain=False)


def _number(value: int | float, number_format: str) -> Shown:
    form = _read_format(number_format)
    number = Decimal(value) if isinstance(value, int) else Decimal(f"{value:.{_DIGITS}g}")
    whole, _, fraction = f"{(number * 100 if form.percent else number).copy_abs():f}".partition(".")
    fraction = fraction.rstrip("0").ljust(form.decimals, "0")
    digits = whole.zfill(form.zeros) + (f".{fraction}" if fraction else "")
    text = ("-" if number < 0 else "") + digits + ("%" if form.percent else "")
    if len(whole) > _DIGITS:
        return Shown(text, f"is read as {{}}, but a spreadsheet keeps only {_DIGITS} digits of a number. {_AS_TEXT}")
    if not form.plain or (form.rounds_to is not None and len(fraction) > form.rounds_to):
        return Shown(text, f"is read as {{}}, without the rounding or the signs of its number format. {_AS_TEXT}")
    return Shown(text)
