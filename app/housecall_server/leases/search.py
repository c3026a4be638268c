"""Pair a team's queued runs with this process's idle runners, oldest run first, in short turns."""

import itertools
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from housecall_server.core.db.database import Record
from housecall_server.leases.connections import Link
from housecall_server.runs.matching import can_take, needs_of

_Trait = tuple[str | None, ...]


class Idle:
    """Each link has a ticket, in the order in which they came to be idle."""

    def __init__(self) -> None:
        self._by_trait: dict[_Trait, dict[Link, int]] = {}
        self._tickets = itertools.count()

    def __contains__(self, link: Link) -> bool:
        return link in self._having(link.runner.team_id)

    def add(self, link: Link) -> None:
        ticket = self.next_ticket()
        for trait in _traits(link):
            self._by_trait.setdefault(trait, {})[link] = ticket

    def discard(self, link: Link) -> None:
        for trait in _traits(link) if link in self else ():
            del self._by_trait[trait][link]
            if not self._by_trait[trait]:
                del self._by_trait[trait]

    def next_ticket(self) -> int:
        return next(self._tickets)

    def teams(self) -> list[str]:
        return [trait[0] for trait in self._by_trait if len(trait) == 1 and trait[0]]

    def has_any(self, team_id: str, before: int) -> bool:
        return next(iter(self._having(team_id).values()), before) < before

    def taker(self, run: Record, before: int, spoken_for: Container[Link]) -> Link | None:
        """One that can take the run, among those with a ticket below `before`."""
        team_id = run.team_id
        choices = [[self._having(team_id, "owner", owner) for owner in dict.fromkeys([run.submitted_by, None])]]
        choices += [[self._having(team_id, "label", name, value)] for name, value in run.labels.items()]
        if run.device_id is not None:
            choices.append([self._having(team_id, "device", run.device_id)])
        for links in min(choices, key=lambda choice: sum(map(len, choice))):
            for link, ticket in links.items():
                if ticket >= before:
                    break
                if not link.closed and link not in spoken_for and can_take(link.runner, run):
                    return link
        return None

    def _having(self, *trait: str | None) -> dict[Link, int]:
        return self._by_trait.get(trait, {})


def _traits(link: Link) -> Iterator[_Trait]:
    runner = link.runner
    yield (runner.team_id,)
    yield runner.team_id, "owner", runner.owner_id
    yield runner.team_id, "device", runner.device_id
    yield from ((runner.team_id, "label", name, value) for name, value in runner.labels.items())


# What a team may read and claim in a turn. Too high, and the others wait; too low, and turns cost more than work.
RUNS_PER_PAGE = 100
CLAIMS_PER_TURN = 8
# Other servers want the oldest run too. With others to fall back on, a claim that finds it locked is not wasted.
_CANDIDATES = 32


@dataclass
class Search:
    """It serves the links with a ticket below `before`. One that came later would miss the older runs."""

    team_id: str
    before: int
    after_pk: int = 0
    at_end: bool = False
    runs: list[Record] = field(default_factory=list)
    _hopeless: set[str] = field(default_factory=set)

    def read(self, page: list[Record]) -> None:
        self.runs, self.at_end = page, len(page) < RUNS_PER_PAGE
        if page:
            self.after_pk = page[-1].pk

    def pair(self, idle: Idle) -> dict[Link, list[int]]:
        """The links that should claim now, each with the runs to try, best first."""
        first: dict[Link, Record] = {}
        crowded: set[str] = set()
        for run in list(self.runs):
            if len(first) == CLAIMS_PER_TURN:
                break
            needs = needs_of(run)
            if needs in crowded:
                continue
            if needs not in self._hopeless and (link := idle.taker(run, self.before, first)):
                first[link] = run
            elif any(can_take(link.runner, run) for link in first):
                crowded.add(needs)
            else:
                self._hopeless.add(needs)
                self.runs.remove(run)
        paired = {run.pk for run in first.values()}
        spare = [run for run in self.runs if run.pk not in paired][:_CANDIDATES]
        return {
            link: [run.pk, *(other.pk for other in spare if can_take(link.runner, other))]
            for link, run in first.items()
        }

    def forget(self, run_pks: list[int]) -> None:
        self.runs = [run for run in self.runs if run.pk not in run_pks]

    def is_over(self, idle: Idle) -> bool:
        return (self.at_end and not self.runs) or not idle.has_any(self.team_id, self.before)
