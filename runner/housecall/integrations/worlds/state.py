"""One trial's records, stored as changes to the run's starting records, and the error for a refused call."""

import re
from collections.abc import Iterable, Mapping

from housecall.protocol.checks.matching.values import json_identity
from housecall.protocol.limits import MAX_ANSWER_BYTES, MIB, describe_size
from housecall.protocol.results.worlds import Change, Refusal
from housecall.protocol.suite.worlds.conditions import Record
from housecall.protocol.text import dump_json, json_excess

# The difference is stored with the trial's result, which must fit into one request.
MAX_WRITTEN_BYTES = 4 * MIB

_NUMBERED = re.compile("(?s)(.*?)([0-9]{1,15})")


class Refused(Exception):
    """The message is for the agent, which may try again."""

    def __init__(self, kind: Refusal, message: str) -> None:
        super().__init__(message)
        self.kind: Refusal = kind


class Collection:
    """The records at the start, and the pattern of their ids."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.records = {str(record["id"]): record for record in records}
        numbered = [found for key in self.records if (found := _NUMBERED.fullmatch(key))]
        last = max(numbered, key=lambda found: int(found[2]), default=None)
        self.last_number = int(last[2]) if last else 0
        self._prefix, self._width = (last[1], len(last[2])) if last else ("", 0)
        self._as_text = any(isinstance(record["id"], str) for record in self.records.values())

    def id_for(self, number: int) -> str | int:
        """After U004 comes U005, and after 7 comes 8."""
        return f"{self._prefix}{number:0{self._width}}" if self._as_text else number


class State:
    """A record is replaced, never changed in place, so that the start and the call log can share it."""

    def __init__(self, start: Mapping[str, Collection]) -> None:
        self.start = start
        self._written: dict[str, dict[str, Record | None]] = {}
        self._sizes: dict[tuple[str, str], int] = {}
        self._numbers: dict[str, int] = {}

    def records(self, collection: str) -> list[Record]:
        start, written = self.start[collection].records, self._written.get(collection)
        return [record for record in (start | written).values() if record] if written else list(start.values())

    def get(self, collection: str, key: str) -> Record | None:
        written = self._written.get(collection, {})
        return written[key] if key in written else self.start[collection].records.get(key)

    def next_number(self, collection: str) -> int:
        """Higher than the number in any id so far, so that a deleted record's id is not used again."""
        return self._numbers.get(collection, self.start[collection].last_number) + 1

    def put(self, collection: str, record: Record) -> None:
        key = str(record["id"])
        if excess := json_excess(record):
            raise Refused("too_large", f"The record would have {excess}. Write less.")
        size = len(dump_json(record))
        others = sum(self._sizes.values()) - self._sizes.get((collection, key), 0)
        for amount, limit in ((size, MAX_ANSWER_BYTES), (others + size, MAX_WRITTEN_BYTES)):
            if amount > limit:
                raise Refused("too_large", f"This would take the data past {describe_size(limit)}. Write less.")
        self._sizes[collection, key] = size
        self._written.setdefault(collection, {})[key] = record
        if (found := _NUMBERED.fullmatch(key)) and int(found[2]) >= self.next_number(collection):
            self._numbers[collection] = int(found[2])

    def delete(self, collection: str, key: str) -> None:
        self._sizes.pop((collection, key), None)
        self._written.setdefault(collection, {})[key] = None

    def changes(self) -> list[Change]:
        return [
            Change(collection=collection, id=key, before=before, after=after)
            for collection, written in self._written.items()
            for key, after in written.items()
            # Python finds true equal to 1, and JSON does not.
            if (before := self.start[collection].records.get(key)) != after
            or json_identity(before) != json_identity(after)
        ]

    def counts(self) -> dict[str, int]:
        counts = {name: len(collection.records) for name, collection in self.start.items()}
        for name, written in self._written.items():
            start = self.start[name].records
            counts[name] += sum((record is not None) - (key in start) for key, record in written.items())
        return counts
