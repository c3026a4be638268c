"""An action of a world, which an agent sees as a tool. One that contradicts itself is refused here."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from housecall.protocol.base import Count, FilledText, JsonObject, Name, Spec
from housecall.protocol.templates import names_in
from housecall.protocol.text import suggest
from housecall.protocol.world_conditions import Where
from housecall.protocol.world_params import Description, Filter, Identifier, Param, Use, WrittenParam

ActionType = Literal["get", "list", "search", "create", "update", "delete"]

FILTERS: tuple[Use, ...] = get_args(Filter)
WRITES: tuple[Use, ...] = ("set", "append", "merge", "tabs")
_LISTS: tuple[Use, ...] = (*FILTERS, "query", "sql", "sort", "limit", "offset", "fields")
_USES: dict[ActionType, tuple[Use, ...]] = {
    "get": (*FILTERS, "fields", "range"),
    "list": _LISTS,
    "search": _LISTS,
    "create": WRITES,
    "update": (*FILTERS, *WRITES, "range"),
    "delete": FILTERS,
}
_TYPES: dict[Use, str] = {
    "query": "string",
    "sql": "string",
    "sort": "string",
    "range": "string",
    "limit": "integer",
    "offset": "integer",
    "fields": "array",
    "tabs": "array",
    "merge": "object",
}
MAX_PARAMS = 100


class Guard(Spec):
    """Refuses a call unless its record matches or, with `collection`, unless some record there does."""

    collection: Identifier | None = None
    where: Annotated[Where, Field(min_length=1)]
    count: Count | None = None
    message: Annotated[FilledText, Field(max_length=2000)]

    @model_validator(mode="after")
    def _counts_in_a_collection(self) -> Self:
        if self.count is not None and not self.collection:
            raise ValueError('a guard with "count" needs the "collection" to count in. Add it')
        return self


class Action(Spec):
    type: ActionType
    collection: Identifier
    description: Description = ""
    params: Annotated[dict[Identifier, WrittenParam], Field(max_length=MAX_PARAMS)] | None = None
    where: Where = {}
    set: JsonObject = {}
    guards: Annotated[list[Guard], Field(max_length=20)] = []
    order: Name | None = None  # a field, with a minus before it for the highest first
    returns: Annotated[list[Name], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if fault := next(self._faults(), None):
            raise ValueError(fault)
        return self

    @property
    def lists(self) -> bool:
        return self.type in ("list", "search")

    @property
    def writes(self) -> bool:
        return self.type in ("create", "update")

    def use_of(self, name: str, param: Param) -> Use:
        if param.use:
            return param.use
        if self.type == "search" and name == "query" and not param.field:
            return "query"
        names_the_record = self.type == "update" and (param.field or name) == "id"
        return "set" if self.writes and not names_the_record else "equals"

    def uses(self) -> Iterator[tuple[str, Param, Use, str]]:
        """Each parameter's name, the parameter, what it does and the field that it does it to."""
        for name, param in (self.params or {}).items():
            yield name, param, self.use_of(name, param), param.field or name

    def placeholder_faults(self) -> Iterator[str]:
        """Asked of an action whose parameters are complete."""
        known = ["now", *(["number"] if self.type == "create" else []), *(f"args.{n}" for n in self.params or {})]
        templates = [self.where, self.set, *([guard.where, guard.message] for guard in self.guards)]
        for name in sorted(names_in(templates).difference(known)):
            yield f"has the unknown placeholder {{{{{name}}}}}. {suggest(name, known)}"

    def _faults(self) -> Iterator[str]:
        fitting = {"set": self.writes, "where": self.type != "create", "order": self.lists}
        for key, fits in {**fitting, "returns": self.type != "delete"}.items():
            if getattr(self, key) and not fits:
                yield f'"{key}" has no meaning with "type: {self.type}". Remove it'
        if self.lists and not all(guard.collection for guard in self.guards):
            yield f'with "type: {self.type}" there is no one record to guard. Use "where", or name a "collection"'
        if self.type == "update" and "id" in self.set:
            yield 'a record\'s id cannot change. Remove it from "set"'
        for name, param, use, field in self.uses():
            if use != "ignore" and use not in _USES[self.type]:
                yield f'"{name}" cannot have "use: {use}" with "type: {self.type}". {suggest("", _USES[self.type])}'
            if param.type != _TYPES.get(use, param.type):
                yield f'"{name}" has "use: {use}", so it needs "type: {_TYPES[use]}"'
            if param.wildcard is not None and use not in FILTERS:
                yield f'"{name}" filters nothing, so it has no use for "wildcard". Remove it'
            if use in WRITES and use != "merge" and field in self.set:
                yield f'"{field}" is written by the parameter "{name}" and by "set". Remove one'
            if use in WRITES and field == "id" and (self.type, use) != ("create", "set"):
                yield f'a record\'s id cannot change. Give "{name}" another "field"'
