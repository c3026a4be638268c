"""What a trial did to its world. The start is stored once for the run, and the end follows from the difference."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from pydantic import Field

from housecall.protocol.base import Count, Json, JsonObject, WireModel
from housecall.protocol.checks.matching.values import json_identity
from housecall.protocol.suite.worlds.conditions import Record

Refusal = Literal["unknown_tool", "bad_arguments", "not_found", "conflict", "guard", "too_large", "step_limit", "ended"]


class WorldCall(WireModel):
    """`args` are as the agent gave them, and `at` is the world's time. A refused call changed nothing."""

    name: str
    args: Json = Field(default_factory=dict)
    result: Json = None  # null if the call was refused, or if the log had no more room for results
    refused: Refusal | None = None
    error: str | None = None
    at: str


class Change(WireModel):
    """One record that a trial created, updated or deleted."""

    collection: str
    id: str
    before: JsonObject | None = None
    after: JsonObject | None = None

    @property
    def kind(self) -> Literal["created", "updated", "deleted"]:
        return "created" if self.before is None else "deleted" if self.after is None else "updated"

    @property
    def fields(self) -> list[str]:
        """The fields that differ."""
        before, after = self.before or {}, self.after or {}
        kept = {key for key in before if key in after and json_identity(before[key]) == json_identity(after[key])}
        return [key for key in before | after if key not in kept]


class WorldRecord(WireModel):
    """`steps` counts every call, though only the first few past the step limit are in `calls`."""

    changes: list[Change] = Field(default_factory=list)
    calls: list[WorldCall] = Field(default_factory=list)
    counts: dict[str, Count] = Field(default_factory=dict)  # each collection's records at the end
    steps: Annotated[int, Field(ge=0)] = 0
    step_limit_hit: bool = False

    def end_of(self, collection: str, start: Iterable[Record]) -> list[Record]:
        """A collection's records at the end, given those at the start."""
        changed = {change.id: change.after for change in self.changes if change.collection == collection}
        if not changed:
            return list(start)
        ended = {str(record["id"]): record for record in start} | changed
        return [record for record in ended.values() if record is not None]

    def end(self, start: Mapping[str, Iterable[Record]]) -> dict[str, list[Record]]:
        """The whole world at the end, given its `collections`."""
        return {collection: self.end_of(collection, records) for collection, records in start.items()}
