"""The values of a YAML or JSON file, and the line that each came from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from housecall.suites.files import TextFile
from housecall.suites.problems import at, quote

Where = tuple[str | int, ...]

# A value of the deepest JSON allowed fits, with the suite around it; Python's stack is never at risk.
MAX_DEPTH = 64
TOO_DEEP = f"this is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."


class Bare(str):
    """A scalar without quotes that could be a number or a boolean. Its place decides: see `scalars`."""

    __slots__ = ()


@dataclass(slots=True)
class Place:
    """The line of a value, or of its key, and the places of what it holds."""

    line: int
    inside: dict[str | int, "Place"] = field(default_factory=dict)


@dataclass
class Document:
    """`value` holds dicts, lists, text, Bare, booleans and None. Lines are worked out only when asked for."""

    file: TextFile
    value: Any
    find_places: Callable[[], Place]
    warnings: tuple[str, ...] = ()

    @cached_property
    def _places(self) -> Place:
        return self.find_places()

    def line(self, where: Where) -> int:
        """The line of the value, or of the nearest one around it that was written."""
        place = self._places
        for step in where:
            if step not in place.inside:
                break
            place = place.inside[step]
        return place.line

    def say(self, where: Where, message: str) -> str:
        return at(self.file.path, self.line(where), message)


def duplicate_key(key: str, first_line: int) -> str:
    return f"duplicate key {quote(key)}, first on line {first_line}. Remove one, or merge the two."
