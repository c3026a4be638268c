"""Ending runners for good: their connections are dropped, and their runs go back to the queue."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select, update

from housecall_server.db.database import Database, announce
from housecall_server.db.tables import runners, runs
from housecall_server.devices.standing import FAULT, REASONS, fault_of
from housecall_server.leases.transitions import lock_run, lose, release
from housecall_server.settings import Settings
from housecall_server.signals import DISPATCH

_HOLDERS = select(runs.c.holder_id).where(runs.c.status == "running")
_CONNECTED = select(runners.c.id).where(runners.c.connection_id.is_not(None))
_ACTIVE_WITH_FAULT = select(runners.c.id).where(
    runners.c.id.in_(_HOLDERS.union(_CONNECTED.correlate(None))), runners.c.ended.is_(None), FAULT.is_not(None)
)


def evict(db: Connection, which: ColumnElement[bool], fault: str, settings: Settings) -> None:
    ending = update(runners).where(which, runners.c.ended.is_(None))
    db.execute(ending.values(ended=fault, connection_id=None, online_until=0))
    held = select(runs).where(runs.c.holder_id.in_(select(runners.c.id).where(which)))
    while run := lock_run(db, held):
        if fault == "replaced":
            # Its daemon was started again, and the run may be what killed it.
            lose(db, run, REASONS[fault].what, settings)
        else:
            release(db, run, REASONS[fault].what, settings, tell_runner=True)
    announce(db, DISPATCH)


@dataclass
class Evictor:
    """Evicts the runners whose key or person has lost its standing. Their writes are refused even before that."""

    db: Database
    settings: Settings

    async def step(self) -> None:
        for runner_id in await self.db.read(_find_faulty):
            await self.db.write(_evict_if_faulty, runner_id, self.settings)


def _find_faulty(db: Connection) -> list[str]:
    return list(db.scalars(_ACTIVE_WITH_FAULT))


def _evict_if_faulty(db: Connection, runner_id: str, settings: Settings) -> None:
    if fault := fault_of(db, runner_id):
        evict(db, runners.c.id == runner_id, fault, settings)
