"""This process's idle daemons, indexed so that a run finds its taker without asking each of them."""

import itertools
from collections.abc import Container, Iterator

from housecall_server.db.database import Record
from housecall_server.devices.links import Link
from housecall_server.leases.matching import can_take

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
