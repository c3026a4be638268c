"""The `where` of a world's actions, guards and checks: which records it picks."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from housecall.protocol.base import JsonObject
from housecall.protocol.checks.matching.values import comparable, json_identity
from housecall.protocol.suite.templates import MISSING, follow
from housecall.protocol.text import as_text, clip, suggest

Record = dict[str, Any]

TESTS = ("equals", "not", "any_of", "contains", "at_least", "at_most")


class Condition(NamedTuple):
    field: str
    test: str
    operand: Any


def conditions_in(where: Mapping[str, Any]) -> Iterator[Condition]:
    """A plain value must be equal, and an object holds tests."""
    for field, wanted in where.items():
        for test, operand in wanted.items() if isinstance(wanted, dict) else [("equals", wanted)]:
            yield Condition(field, test, operand)


def matches(record: Record, conditions: Iterable[Condition]) -> bool:
    return all(_holds(condition, field_of(record, condition.field)) for condition in conditions)


def matching(records: list[Record], conditions: Iterable[Condition]) -> list[Record]:
    """The records that `matches` takes. The two commonest conditions cost no call for each record."""
    for condition in conditions:
        field, test, operand = condition
        if (field, test) == ("id", "equals"):
            records = [record for record in records if str(record.get("id")) == str(operand)]
        elif test == "equals" and type(operand) is str and field.isidentifier():
            records = [record for record in records if record.get(field) == operand]
        else:
            records = [record for record in records if _holds(condition, field_of(record, field))]
    return records


def field_of(record: Record, field: str) -> Any:
    """A field, or what is at a path such as `address.city`. One that is absent is null."""
    value = record[field] if field in record else follow(record, field)
    return None if value is MISSING else value


def folded(value: Any) -> str:
    """The text of a value, for comparing without regard to case."""
    text = as_text(value)
    return text.lower() if text.isascii() else comparable(text, ignore_case=True)


def contains(value: Any, wanted: Any) -> bool:
    """Whether a text contains a text, or a list an item, ignoring case. Of a `wanted` list, all must be there."""
    if isinstance(wanted, list):
        return all(contains(value, each) for each in wanted)
    if isinstance(value, list):
        return any(folded(item) == folded(wanted) for item in value)
    return value is not None and folded(wanted) in folded(value)


def rank(value: Any) -> tuple[str, Any]:
    """A sort key. Only values of one kind have an order: numbers, times and other text."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return "number", value
    if not isinstance(value, str):
        return "", 0
    return ("time", time) if (time := read_time(value)) else ("text", folded(value))


def in_order(low: Any, high: Any) -> bool:
    (low_kind, low), (high_kind, high) = rank(low), rank(high)
    return bool(low_kind and low_kind == high_kind and low <= high)


def read_time(text: str) -> datetime | None:
    """An ISO 8601 date or time, in UTC unless it names a zone."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _holds(condition: Condition, value: Any) -> bool:
    field, test, operand = condition
    if test == "contains":
        return contains(value, operand)
    if test in ("at_least", "at_most"):
        return in_order(operand, value) if test == "at_least" else in_order(value, operand)
    # An id is a name, so 7 and "7" are the same one.
    identity = str if field == "id" else json_identity
    if test == "any_of":
        return identity(value) in map(identity, operand)
    return (identity(value) == identity(operand)) == (test == "equals")


def _usable(where: dict[str, Any]) -> dict[str, Any]:
    if empty := next((field for field, wanted in where.items() if wanted == {}), None):
        raise ValueError(f'"{clip(empty, 60)}" has no test. Give it a value, or a test such as {{contains: text}}')
    for field, test, operand in conditions_in(where):
        place = f'"{clip(test, 60)}" on "{clip(field, 60)}"'
        if test not in TESTS:
            raise ValueError(f"unknown test {place}. {suggest(test, TESTS)} A nested field is written as a.b")
        if test == "any_of" and not (isinstance(operand, list) and operand):
            raise ValueError(f"{place} needs a list of values")
        if test == "contains" and (operand in (None, "", []) or (isinstance(operand, list) and "" in operand)):
            raise ValueError(f"{place} is empty. Give the text or item to look for")
        if test in ("at_least", "at_most") and not rank(operand)[0]:
            raise ValueError(f"{place} needs a number, a time or text")
    return where


Where = Annotated[JsonObject, AfterValidator(_usable)]
