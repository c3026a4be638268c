"""A workbook's date or amount as its number format shows it, for comparing with an answer."""

import re
from datetime import date, datetime, time
from decimal import ROUND_HALF_UP, Context, Decimal

# The format that is stored for a reader's own short date. It does not say which reader, so this is the American one.
_SHORT_DATES = {"mm-dd-yy": "m/d/yyyy", "m/d/yy h:mm": "m/d/yyyy h:mm"}
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_DATE_PART = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|[_*].|am/pm|y+|m+|d+|h+|s+|.', re.IGNORECASE)
_DECORATION = re.compile(r'"[^"]*"|\[[^\]]*\]|[_*].|\\')
_AMOUNT = re.compile(r"[^#0?]*[#0?,]*[#0?](?:\.(?P<decimals>[#0?]*))?[^#0?,/eE]*")
# Wide enough for any number that a workbook can hold.
_ROUNDING = Context(prec=700, rounding=ROUND_HALF_UP)


def formatted(value: object, number_format: str) -> str | None:
    """None for a format that is not understood. An amount has its rounding and sign, but no currency or grouping."""
    sections = _SHORT_DATES.get(number_format, number_format)[:255].split(";")
    if isinstance(value, date | time):
        return _moment(value, sections[0])
    if isinstance(value, int | float):
        return _amount(Decimal(f"{value:.15g}"), sections)
    return None


def _amount(value: Decimal, sections: list[str]) -> str | None:
    section = _DECORATION.sub("", sections[1] if value < 0 and len(sections) > 1 else sections[0])
    if not (found := _AMOUNT.fullmatch(section)):
        return None
    percent = "%" if "%" in section else ""
    step = Decimal(1).scaleb(-len(found["decimals"] or ""))
    rounded = _ROUNDING.quantize(abs(value) * (100 if percent else 1), step)
    if value >= 0:
        return f"{rounded:f}{percent}"
    return f"({rounded:f}{percent})" if "(" in section else f"-{rounded:f}{percent}"


def _moment(value: date | time, section: str) -> str | None:
    clock = value.time() if isinstance(value, datetime) else value if isinstance(value, time) else time()
    parts = _DATE_PART.findall(section)
    codes = [part.lower() for part in parts]
    hour = (clock.hour % 12 or 12) if "am/pm" in codes else clock.hour
    texts = {"am/pm": "AM" if clock.hour < 12 else "PM", **_padded("h", hour), **_padded("s", clock.second)}
    if isinstance(value, date):
        month, weekday = _MONTHS[value.month - 1], _WEEKDAYS[value.weekday()]
        texts |= {"yy": f"{value.year % 100:02}", "yyyy": str(value.year), "mmm": month[:3], "mmmm": month}
        texts |= {"ddd": weekday[:3], "dddd": weekday, **_padded("m", value.month), **_padded("d", value.day)}
    if not any(code in texts for code in codes):
        return None
    shown = []
    for place, (part, code) in enumerate(zip(parts, codes, strict=True)):
        if code in ("m", "mm") and _is_minutes(codes, place):
            shown.append(_padded("m", clock.minute)[code])
        elif code in texts:
            shown.append(texts[code])
        elif code[0].isascii() and code[0].isalnum():
            return None
        elif code[0] not in "[_*":
            shown.append(part.strip('"').removeprefix("\\"))
    return "".join(shown).strip()


def _padded(code: str, number: int) -> dict[str, str]:
    return {code: str(number), code * 2: f"{number:02}"}


def _is_minutes(codes: list[str], place: int) -> bool:
    """m is the month, except after the hour or before the second."""
    before, after = ([code[0] for code in side if code[0] in "ymdhs"] for side in (codes[:place], codes[place + 1 :]))
    return before[-1:] == ["h"] or after[:1] == ["s"]
