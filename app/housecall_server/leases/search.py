"""Pair a team's queued runs with this process's idle runners, oldest run first, in short turns."""

import itertools
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from housecall_server.core.db.database import Record
from housecall_server.leases.connections import RunnerConnection
from housecall_server.runs.matching import can_take, requirements_key

_Trait = tuple[str | None, ...]


class IdleRunners:
    """Idle runners, indexed by team, owner, device and label. Each gets a ticket, in the order of becoming idle."""

    def __init__(self) -> None:
        self._by_trait: dict[_Trait, dict[RunnerConnection, int]] = {}
        self._tickets = itertools.count()

    def __contains__(self, conn: RunnerConnection) -> bool:
        return conn in self._having(conn.runner.team_id)

    def add(self, conn: RunnerConnection) -> None:
        ticket = self.next_ticket()
        for trait in _traits(conn):
            self._by_trait.setdefault(trait, {})[conn] = ticket

    def discard(self, conn: RunnerConnection) -> None:
        for trait in _traits(conn) if conn in self else ():
            del self._by_trait[trait][conn]
            if not self._by_trait[trait]:
                del self._by_trait[trait]

    def next_ticket(self) -> int:
        return next(self._tickets)

    def teams(self) -> list[str]:
        return [trait[0] for trait in self._by_trait if len(trait) == 1 and trait[0]]

    def has_any(self, team_id: str, before: int) -> bool:
        return next(iter(self._having(team_id).values()), before) < before

    def find_runner_for(
        self, run: Record, before: int, already_paired: Container[RunnerConnection]
    ) -> RunnerConnection | None:
        """Return an idle runner that can take the run and has a ticket below `before`."""
        team_id = run.team_id
        choices = [[self._having(team_id, "owner", owner) for owner in dict.fromkeys([run.submitted_by, None])]]
        choices += [[self._having(team_id, "label", name, value)] for name, value in run.labels.items()]
        if run.device_id is not None:
            choices.append([self._having(team_id, "device", run.device_id)])
        for connections in min(choices, key=lambda choice: sum(map(len, choice))):
            for conn, ticket in connections.items():
                if ticket >= before:
                    break
                if not conn.closed and conn not in already_paired and can_take(conn.runner, run):
                    return conn
        return None

    def _having(self, *trait: str | None) -> dict[RunnerConnection, int]:
        return self._by_trait.get(trait, {})


def _traits(conn: RunnerConnection) -> Iterator[_Trait]:
    runner = conn.runner
    yield (runner.team_id,)
    yield runner.team_id, "owner", runner.owner_id
    yield runner.team_id, "device", runner.device_id
    yield from ((runner.team_id, "label", name, value) for name, value in runner.labels.items())


# How much a team may read and claim in a turn. Too high, and other teams wait. Too low, and overhead dominates.
RUNS_PER_PAGE = 100
CLAIMS_PER_TURN = 8
# Fallback runs for each claim, in case another server has locked the oldest.
_CANDIDATES = 32


@dataclass
class QueueSearch:
    """One pass down a team's queue, for runners with a ticket below `before`. Later ones would miss older runs."""

    team_id: str
    before: int
    after_pk: int = 0
    at_end: bool = False
    runs: list[Record] = field(default_factory=list)
    _unmatchable: set[str] = field(default_factory=set)

    def read(self, page: list[Record]) -> None:
        self.runs, self.at_end = page, len(page) < RUNS_PER_PAGE
        if page:
            self.after_pk = page[-1].pk

    def pair(self, idle: IdleRunners) -> dict[RunnerConnection, list[int]]:
        """Return the runners that should claim now, each with the runs to try, best first."""
        first: dict[RunnerConnection, Record] = {}
        crowded: set[str] = set()
        for run in list(self.runs):
            if len(first) == CLAIMS_PER_TURN:
                break
            needs = requirements_key(run)
            if needs in crowded:
                continue
            if needs not in self._unmatchable and (conn := idle.find_runner_for(run, self.before, first)):
                first[conn] = run
            elif any(can_take(conn.runner, run) for conn in first):
                crowded.add(needs)
            else:
                self._unmatchable.add(needs)
                self.runs.remove(run)
        paired = {run.pk for run in first.values()}
        spare = [run for run in self.runs if run.pk not in paired][:_CANDIDATES]
        return {
            conn: [run.pk, *(other.pk for other in spare if can_take(conn.runner, other))]
            for conn, run in first.items()
        }

    def forget(self, run_pks: list[int]) -> None:
        self.runs = [run for run in self.runs if run.pk not in run_pks]

    def is_over(self, idle: IdleRunners) -> bool:
        return (self.at_end and not self.runs) or not idle.has_any(self.team_id, self.before)
