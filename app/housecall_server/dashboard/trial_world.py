"""A trial's world at its start and its end, as much of each collection as one page shows."""

from typing import Any, NamedTuple

from housecall.protocol.results.worlds import WorldRecord
from housecall.protocol.text import as_text, clip
from housecall.protocol.wire.callbacks import WorldStart

# Shared evenly among the lists, so that one large collection does not hide the others.
_RECORDS_OF_A_PAGE = 400
_FEWEST_RECORDS = 2
_RECORD_CHARS = 500


class Listing(NamedTuple):
    """Some records as text, each with whether the trial changed it. Those come first."""

    title: str
    records: list[tuple[str, bool]]
    total: int


class Collection(NamedTuple):
    """`listings` are its start and its end, or one for both if nothing changed."""

    name: str
    listings: list[Listing]


def collections_of(start: WorldStart, record: WorldRecord) -> list[Collection]:
    """The changed ones come first."""
    changed: dict[str, set[str]] = {}
    for change in record.changes:
        changed.setdefault(change.collection, set()).add(change.id)
    most = max(_RECORDS_OF_A_PAGE // (len(start.collections) + len(changed) or 1), _FEWEST_RECORDS)

    def listing(title: str, records: list[dict[str, Any]], ids: set[str]) -> Listing:
        marked = [(each, str(each.get("id")) in ids) for each in records]
        first = sorted(marked, key=lambda each: not each[1])[:most]
        return Listing(title, [(clip(as_text(each), _RECORD_CHARS), mark) for each, mark in first], len(records))

    collections = []
    for name, records in start.collections.items():
        ids = changed.get(name, set())
        states = {"Start": records, "End": record.end_of(name, records)} if ids else {"Start and end": records}
        collections.append(Collection(name, [listing(title, state, ids) for title, state in states.items()]))
    return sorted(collections, key=lambda each: each.name not in changed)
