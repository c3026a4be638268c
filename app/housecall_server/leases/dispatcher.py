"""The one task of a process that leases runs to its connected runners, and tells them of cancels.

Claims are made here and not in a stream's own task, which is cancelled whenever its client leaves.
"""

import asyncio
import logging
from dataclasses import dataclass

from sqlalchemy.exc import OperationalError

from housecall.protocol.text import dump_json
from housecall_server.db.database import Database
from housecall_server.devices.links import Link, Links, Outgoing
from housecall_server.leases.offers import OwedCancel, claim, mark_told, survey, withdraw
from housecall_server.settings import Settings

log = logging.getLogger(__name__)


@dataclass
class Dispatcher:
    db: Database
    links: Links
    settings: Settings

    async def step(self) -> None:
        links = self.links.current()
        if not links:
            return
        try:
            await self._dispatch(links)
        finally:
            for link in links:
                link.considered.set()

    async def _dispatch(self, links: list[Link]) -> None:
        found = await self.db.read(survey, links)
        told = _tell([owed for owed in found.cancels if owed.link not in found.matches])
        for link in found.ended:
            link.close()
        offers = [
            self._offer(link, run_pk, [owed for owed in found.cancels if owed.link is link])
            for link, run_pk in found.matches.items()
        ]
        for sent in await asyncio.gather(*offers):
            told += sent
        if told:
            await self.db.write(mark_told, told)

    async def _offer(self, link: Link, run_pk: int, cancels: list[OwedCancel]) -> list[OwedCancel]:
        """The cancels go out together with the job, since a poll ends at its first frame."""
        try:
            offer = await self.db.write(claim, link, run_pk, self.settings)
        except OperationalError:
            raise
        except Exception:
            log.exception("A run could not be leased. The others go on.")
            offer = None
        told = _tell(cancels)
        if offer and link.closed:
            await self.db.write(withdraw, offer, self.settings)
        elif offer:
            link.send(Outgoing("eval_job", offer.frame))
        return told


def _tell(cancels: list[OwedCancel]) -> list[OwedCancel]:
    reachable = [owed for owed in cancels if not owed.link.closed]
    for owed in reachable:
        owed.link.send(Outgoing("cancel", dump_json(owed.frame)))
    return reachable
