"""One pass down one team's queue, oldest run first, in turns that are short however long the queue is."""

from dataclasses import dataclass, field

from housecall_server.db.database import Record
from housecall_server.devices.links import Link
from housecall_server.leases.idle import Idle
from housecall_server.leases.matching import REQUIREMENTS, can_take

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


def needs_of(run: Record) -> str:
    """The same for runs that the same runners can take."""
    return repr([getattr(run, column.name) for column in REQUIREMENTS if column.name != "pk"])
