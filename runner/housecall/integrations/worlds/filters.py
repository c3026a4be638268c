"""Which records an agent's arguments pick. Unlike an author's `where`, these forgive case and quoted numbers."""

import re
from collections.abc import Callable
from typing import Any

from housecall.protocol.suite.worlds.conditions import Record, contains, field_of, folded, in_order, rank

Test = Callable[[Record], bool]

_TERM = re.compile(r'(?:(?P<field>\w+):)?(?:"(?P<phrase>[^"]*)"|(?P<word>[^\s"]+))')


def filter_on(field: str, use: str, wanted: Any) -> Test:
    if use == "contains":
        return lambda record: contains(field_of(record, field), wanted)
    if use == "at_least":
        return lambda record: in_order(wanted, field_of(record, field))
    if use == "at_most":
        return lambda record: in_order(field_of(record, field), wanted)
    return lambda record: wanted == [] or same(field_of(record, field), wanted)


def same(value: Any, wanted: Any) -> bool:
    """A list on either side means any of its items."""
    if isinstance(wanted, list):
        return any(same(value, each) for each in wanted)
    if isinstance(value, list):
        return any(same(each, wanted) for each in value)
    if isinstance(value, str) or isinstance(wanted, str):
        return value is not None and folded(value) == folded(wanted)
    return bool(value == wanted)


def search_for(query: str) -> Test:
    """Every word or "quoted phrase" occurs in the record; `field:word` looks in that field if the record has it."""
    terms = {(found["field"] or "", folded(found["phrase"] or found["word"] or "")) for found in _TERM.finditer(query)}
    terms.discard(("", "*"))

    def test(record: Record) -> bool:
        for field, word in terms:
            key = field_named(field, [record]) if field else None
            if word not in folded(_text_in(record[key] if key else record)):
                return False
        return True

    return test


def field_named(name: str, records: list[Record]) -> str | None:
    """The records' own spelling of a field."""
    return next((key for record in records for key in record if key.lower() == name.lower()), None)


def ordered(records: list[Record], field: str, descending: bool) -> list[Record]:
    return sorted(records, key=lambda record: rank(field_of(record, field)), reverse=descending)


def _text_in(value: Any) -> str:
    """The values without the keys, which every record has."""
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return "\n".join([item if type(item) is str else _text_in(item) for item in items])
    return "" if value is None else str(value)
