"""Find the dates and the times of day in a text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_IN_DIGITS = (
    r"(?<!\d)(?<!\d[./:])(?:(?<!\d-)(?:"
    r"(?P<year_first>\d{4}(?P<a>[-/.])\d\d?(?P=a)\d\d?(?!\d)(?:T(?=\d))?|\d{4}[\u5e74]\d\d?\u6708\d\d?\u65e5)"
    r"|(?P<year_last>\d\d?(?P<b>[-/.])\d\d?(?P=b)\d{4})(?!\d))"
    r"|(?P<half_day>(?:1[0-2]|0?[1-9])(?::\d\d){0,2}\s?(?ai:[ap](?:m\b|\.m\b\.?)))"
    r"|(?P<time>\d\d?:\d\d(?::\d\d)?)(?!:?\d))"
)
_DIGITS_ONLY = re.compile(_IN_DIGITS)
_ANY = re.compile(
    rf"\b(?P<named>(?:{_MONTH}\s{_DAY}|{_DAY}(?:\sof\s|[\s-]){_MONTH}),?[\s-]\d{{4}})(?!\d)|{_IN_DIGITS}", re.IGNORECASE
)


class Moment(NamedTuple):
    """`readings` are each a year, month and day, or an hour, minute and second. 3/1/2026 has two."""

    text: str
    start: int
    end: int
    readings: tuple[tuple[int, ...], ...]
    is_date: bool = True


def moments_in(text: str, month_names: bool) -> Iterator[Moment]:
    for found in (_ANY if month_names else _DIGITS_ONLY).finditer(text):
        figures = [int(each) for each in re.findall(r"\d+", found[0])]
        if found["half_day"]:
            figures[0] = figures[0] % 12 + 12 * ("p" in found[0].lower())
        if found["half_day"] or found["time"]:
            yield Moment(found[0], *found.span(), ((*figures, 0, 0)[:3],), is_date=False)
            continue
        if found["year_first"]:
            dates = [tuple(figures)]
        elif found["year_last"]:
            first, second, year = figures
            # With points, the day comes first wherever dates are written so.
            dates = [(year, second, first), *([] if found["b"] == "." else [(year, first, second)])]
        else:
            month = next(number for number, name in enumerate(_MONTHS, 1) if name in found[0].casefold())
            dates = [(figures[1], month, figures[0])]
        if possible := tuple(date for date in dict.fromkeys(dates) if 1 <= date[1] <= 12 and 1 <= date[2] <= 31):
            yield Moment(found[0], *found.span(), possible)
