"""A parameter of a world's action: its type, and what its argument does to the records."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from housecall.protocol.base import Json, Name, Spec, Text
from housecall.protocol.check_kind import one_or_more
from housecall.protocol.text import as_text, clip, parse_json
from housecall.protocol.world_conditions import folded, read_time

ParamType = Literal["string", "integer", "number", "boolean", "time", "array", "object", "any"]
Filter = Literal["equals", "contains", "at_least", "at_most"]
Use = Literal[
    Filter, "query", "sql", "sort", "limit", "offset", "fields", "set", "append", "merge", "range", "tabs", "ignore"
]

_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "time": "an ISO 8601 time, such as 2026-03-02T14:00:00Z",
    "array": "a list",
    "object": "an object",
}
_CLASSES: dict[str, tuple[type, ...]] = {
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}
# Model providers allow a tool's name 64 characters, and an MCP client puts its own prefix before ours.
_IDENTIFIER = re.compile("[A-Za-z][A-Za-z0-9_]{0,39}")


def _identifier(name: str) -> str:
    if not _IDENTIFIER.fullmatch(name):
        rule = "Use up to 40 letters, digits and underscores, starting with a letter"
        raise ValueError(f'"{clip(name, 60)}" cannot be part of a tool. {rule}')
    return name


Identifier = Annotated[str, AfterValidator(_identifier)]
Description = Annotated[Text, Field(max_length=2000)]


class Param(Spec):
    type: ParamType = "string"
    items: ParamType | None = None
    description: Description = ""
    optional: bool = False
    default: Json = None
    enum: Annotated[list[Json], Field(min_length=1, max_length=200)] | None = None
    field: Name | None = None  # by default, the parameter's own name
    use: Use | None = None  # by default `equals` where records are picked, and `set` where they are written
    wildcard: Text | None = None  # the value that switches a filter off
    refers_to: Annotated[list[Identifier], BeforeValidator(one_or_more)] = []

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.items and self.type != "array":
            raise ValueError('"items" goes with "type: array". Change the type, or remove it')
        for what, values in (("each of enum", self.enum or []), ("the default", [self.default])):
            for value in values:
                try:
                    if value is not None:
                        self.read(value)
                except ValueError as error:
                    raise ValueError(f"{what} {error}") from None
        return self

    @property
    def required(self) -> bool:
        return not self.optional and self.default is None

    @property
    def choices(self) -> list[Any]:
        return [_as_type(choice, self.type) for choice in self.enum or []]

    def read(self, value: Any) -> Any:
        """The value in this type, or a ValueError whose message goes on from the parameter's name."""
        value = _as_type(value, self.type)
        if self.items:
            try:
                value = [_as_type(item, self.items) for item in value]
            except ValueError as error:
                raise ValueError(f"is a list in which each item {error}") from None
        if not self.enum:
            return value
        if value in (choices := self.choices):
            return value
        for choice in choices:
            if folded(choice) == folded(value):
                return choice
        raise ValueError(f"must be one of {clip(', '.join(map(as_text, choices)), 300)}, not {_shown(value)}")


def _as_type(given: Any, kind: str) -> Any:
    """Models write 7 for "7" and the reverse, so whatever converts without loss is taken."""
    if kind == "any":
        return given
    if kind == "string" and isinstance(given, str | int | float):
        return as_text(given)
    if kind == "time" and isinstance(given, str) and read_time(given):
        return given
    value = _parsed(given) if isinstance(given, str) else given
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    if type(value) in _CLASSES.get(kind, ()):
        return value
    if kind == "array" and isinstance(given, str | int | float):
        return [given]
    raise ValueError(f"must be {_WORDS[kind]}, not {_shown(given)}")


def _parsed(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return text


def _shown(value: Any) -> str:
    return f'"{clip(value, 60)}"' if isinstance(value, str) else clip(as_text(value), 60)


def _from_type(value: Any) -> Any:
    """`integer` is short for {type: integer}, and `integer?` is optional."""
    if not isinstance(value, str):
        return value
    return {"type": value[:-1], "optional": True} if value.endswith("?") else {"type": value}


WrittenParam = Annotated[Param, BeforeValidator(_from_type)]
