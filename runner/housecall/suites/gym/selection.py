"""The gym's filters, which choose by parts of names."""

from collections.abc import Iterable

from housecall.protocol.text import clip
from housecall.protocol.values import comparable
from housecall.suites.problems import SuiteError, quote


def is_chosen(name: str, values: tuple[str, ...]) -> bool:
    return not values or any(part in _key(name) for part in _parts(values))


def choose(flag: str, noun: str, values: tuple[str, ...], known: Iterable[str]) -> list[str]:
    """The names that hold one of the comma-separated parts. Raises SuiteError for a part that none holds."""
    names = list(dict.fromkeys(known))
    exist = f"The {noun}s: {clip(', '.join(names), 600) or 'none'}."
    if values and not _parts(values):
        raise SuiteError(f"{flag}: no {noun} is named. {exist}")
    if unused := [part for part in _parts(values) if not any(part in _key(name) for name in names)]:
        raise SuiteError(f"{flag}: no {noun} has {quote(part)} in its name. {exist}" for part in unused)
    return [name for name in names if is_chosen(name, values)]


def _parts(values: tuple[str, ...]) -> list[str]:
    return [_key(part) for value in values for part in value.split(",") if part.strip()]


def _key(name: str) -> str:
    return comparable(name.strip(), ignore_case=True)
