"""The one rule by which a reference picks a run or a stored suite."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from housecall_server.errors import Invalid
from housecall_server.web.bodies import quoted

_LISTED = 10


class Candidate(NamedTuple):
    """`label` tells it from others in a message. Without `names`, only its id finds it."""

    id: str
    label: str
    names: tuple[str, ...] = ()


class Address(NamedTuple):
    """What an address of the dashboard or the API names: `/runs/ID` has the section "runs"."""

    section: str
    id: str | None
    name: str | None


_SECTION = re.compile(r"/(?:eval-)?(runs|sessions|suites)(?:/([^/]+)|/?$)")


def read_address(reference: str) -> Address | None:
    """The server may be reached under several names, so the host is not looked at."""
    try:
        parts = urlsplit(reference)
    except ValueError:
        return None
    query = {name: values[0] for name, values in parse_qs(parts.query).items()}
    if parts.path.endswith("/new/suite") and "suite" in query:
        return Address("suites", query["suite"], None)
    found = _SECTION.search(parts.path)
    return Address(found[1], found[2], query.get("name")) if found else None


def choose(reference: str, candidates: Sequence[Candidate], plural: str, *, exactly: bool = False) -> str | None:
    """The id of the only candidate that fits best: exactly, in another case, by its start, or by any part of a name."""
    folded = reference.casefold()
    tiers: list[Callable[[Candidate], bool]] = [
        lambda one: one.id == reference,
        lambda one: reference in one.names,
        lambda one: folded in map(str.casefold, (one.id, *one.names)),
        lambda one: any(name.casefold().startswith(folded) for name in (one.id, *one.names)),
        lambda one: any(folded in name.casefold() for name in one.names),
    ]
    for fits in tiers[:2] if exactly else tiers:
        if found := only(reference, [one for one in candidates if fits(one)], plural):
            return found
    return None


def only(reference: str, matches: Sequence[Candidate], plural: str) -> str | None:
    """Raises Invalid, with a list of them, if there are several."""
    labels = {one.id: one.label for one in matches}
    if len(labels) <= 1:
        return next(iter(labels), None)
    lines = [f"  {each}  {quoted(label, 120)}" for each, label in list(labels.items())[:_LISTED]]
    more = ["  and more"] if len(labels) > _LISTED else []
    heading = f'"{quoted(reference, 100)}" matches several {plural}. Name one by its id, or type more of its name:'
    raise Invalid("\n".join([heading, *lines, *more]))
