"""The one task of a process that leases runs to its connected runners, and tells them of cancels.

Claims are made here and not in a stream's own task, which is cancelled whenever its client leaves. A step looks only at
the runners and teams that were signalled, so idle runners cost it nothing, and gives each team one short turn.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Coroutine

from sqlalchemy.exc import OperationalError

from housecall.protocol.text import dump_json
from housecall_server.core.db.database import Database
from housecall_server.core.settings import Settings
from housecall_server.core.signals import ANYTHING, DISPATCH, QUEUE, RUNNER
from housecall_server.leases import offers
from housecall_server.leases.connections import Link, Links, Outgoing
from housecall_server.leases.offers import Miss, Offer, OwedCancel
from housecall_server.leases.search import RUNS_PER_PAGE, Idle, Search

log = logging.getLogger(__name__)

# How many links the slow poll looks at each time. Too high, and idle runners keep the database busy.
_LINKS_PER_POLL = 250


class Dispatcher:
    def __init__(self, db: Database, links: Links, settings: Settings) -> None:
        self._db = db
        self._links = links
        self._settings = settings
        self._idle = Idle()
        self._searches: dict[str, Search] = {}
        # Teams that need a new search, and the links that wait for it.
        self._wanted: dict[str, list[Link]] = {}
        self._served: dict[str, list[Link]] = {}
        # Held back while a job may follow: a poll ends at its first frame, so they must go out together.
        self._cancels: dict[Link, list[OwedCancel]] = {}
        self._told: list[OwedCancel] = []
        self._polled_at = time.monotonic()
        self._unpolled: list[Link] = []
        db.signals.tap(self._hear)

    def _hear(self, topics: Collection[str]) -> None:
        for topic in topics:
            kind, _, subject = topic.partition(":")
            if kind == RUNNER:
                self._links.doubt(subject)
            elif kind == QUEUE:
                self._wanted.setdefault(subject, [])
            elif kind == ANYTHING:
                self._doubt_everything()

    def _doubt_everything(self) -> None:
        self._links.doubted.update(self._links.current())
        for team_id in self._idle.teams():
            self._wanted.setdefault(team_id, [])

    async def step(self) -> None:
        try:
            await self._poll_if_due()
            await self._survey()
            await self._take_turns()
            if self._told:
                told, self._told = self._told, []
                await self._db.write(offers.mark_told, told)
        except Exception:
            self._start_over()
            raise
        if self._searches or self._wanted:
            self._db.signals.send([DISPATCH])

    def _start_over(self) -> None:
        self._idle = Idle()
        for unfinished in (self._searches, self._wanted, self._served, self._cancels):
            unfinished.clear()
        self._doubt_everything()
        for link in self._links.current():
            link.considered.set()

    async def _poll_if_due(self) -> None:
        """Find what no signal told of."""
        # A timer may fire a little early.
        if time.monotonic() - self._polled_at < 0.9 * self._settings.poll_seconds:
            return
        self._polled_at = time.monotonic()
        self._unpolled = self._unpolled or self._links.current()
        self._links.doubted.update(self._unpolled[-_LINKS_PER_POLL:])
        del self._unpolled[-_LINKS_PER_POLL:]
        if teams := [team_id for team_id in self._idle.teams() if team_id not in self._searches]:
            for team_id in await self._db.read(offers.teams_with_a_queue, teams):
                self._wanted.setdefault(team_id, [])

    async def _survey(self) -> None:
        doubted, self._links.doubted = self._links.doubted, set()
        for link in [link for link in doubted if link.closed]:
            doubted.remove(link)
            self._idle.discard(link)
            self._cancels.pop(link, None)
        if not doubted:
            return
        found = await self._db.read(offers.survey, doubted)
        self._cancels |= found.cancels
        for link in doubted:
            if link not in found.idle:
                self._idle.discard(link)
                if link not in found.own_runs:
                    self._settle(link)
            elif link not in self._idle:
                self._idle.add(link)
                self._wanted.setdefault(link.runner.team_id, []).append(link)
            elif link.considered.is_set():
                self._settle(link)
        for link in found.ended:
            link.close()
        await _all_of([self._offer(link, [run_pk]) for link, run_pk in found.own_runs.items()])
        for link in found.own_runs:
            self._settle(link)

    async def _take_turns(self) -> None:
        for team_id in self._wanted.keys() - self._searches.keys():
            self._searches[team_id] = Search(team_id, self._idle.next_ticket())
            self._served[team_id] = self._wanted.pop(team_id)
        await _all_of([self._turn(search) for search in self._searches.values()])

    async def _turn(self, search: Search) -> None:
        if not search.runs and not search.is_over(self._idle):
            search.read(await self._db.read(offers.queue_page, search.team_id, search.after_pk, RUNS_PER_PAGE))
        await _all_of([self._offer(link, run_pks, search) for link, run_pks in search.pair(self._idle).items()])
        if search.is_over(self._idle):
            del self._searches[search.team_id]
            for link in self._served.pop(search.team_id):
                self._settle(link)

    async def _offer(self, link: Link, run_pks: list[int], search: Search | None = None) -> None:
        try:
            claimed = await self._db.write(offers.claim, link, run_pks, self._settings)
        except OperationalError:
            raise
        except Exception:
            log.exception("A run could not be leased. The others go on.")
            claimed = Miss(passed_over=run_pks[:1])
        if search:
            search.forget([claimed.run_pk] if isinstance(claimed, Offer) else claimed.passed_over)
        if isinstance(claimed, Offer):
            self._idle.discard(link)
            self._settle(link)
            if link.closed:
                await self._db.write(offers.withdraw, claimed, self._settings)
            else:
                link.send(Outgoing("eval_job", claimed.frame))
        elif not claimed.passed_over:
            self._idle.discard(link)
            self._links.doubted.add(link)
            self._db.signals.send([DISPATCH])

    def _settle(self, link: Link) -> None:
        """Nothing more is to be found for it just now."""
        cancels = self._cancels.pop(link, [])
        if not link.closed:
            for owed in cancels:
                link.send(Outgoing("cancel", dump_json(owed.frame)))
            self._told += cancels
        link.considered.set()


async def _all_of(work: list[Coroutine[None, None, None]]) -> None:
    """Lets all of it end before raising, so that nothing still runs when the dispatcher starts over."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if outcome is not None:
            raise outcome
