"""A pairing: a token that registers runners for one device on one person's behalf, and does nothing else."""

import time
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, func, insert, select, update

from housecall.protocol.wire.devices import Device
from housecall_server.auth import tokens
from housecall_server.db.device_tables import pairings
from housecall_server.db.tables import runners
from housecall_server.devices.eviction import evict
from housecall_server.devices.ownership import Sponsor, daemons_of, find_device, take
from housecall_server.devices.standing import REASONS, person_fault
from housecall_server.errors import Unauthenticated
from housecall_server.settings import Settings

_FAULT = func.coalesce(pairings.c.ended, person_fault(pairings.c.user_id)).label("fault")


class Pairing(NamedTuple):
    id: str
    team_id: str
    device_id: str
    user_id: str
    # Why it cannot register runners, as a key of REASONS.
    fault: str | None

    def require_standing(self) -> None:
        if self.fault:
            raise REASONS[self.fault].refusal()


def pair(db: Connection, person: Sponsor, device: Device, settings: Settings) -> str:
    """Give the token of the device's one pairing, which ends any earlier one and its daemon."""
    take(db, person, device)
    end_pairings(db, of_device(person.team_id, device.device_id), "paired_again")
    evict(db, daemons_of(person.team_id, device.device_id), "paired_again", settings)
    token = tokens.new_token(tokens.RUNNER)
    db.execute(
        insert(pairings).values(
            id=tokens.new_id(),
            team_id=person.team_id,
            device_id=device.device_id,
            user_id=person.user_id,
            token_hash=tokens.digest(token),
            created_at=time.time(),
        )
    )
    return token


def unpair(db: Connection, pairing: Pairing, settings: Settings) -> bool:
    """False if it had ended already."""
    find_device(db, pairing.team_id, pairing.device_id, lock=True)
    ended = end_pairings(db, pairings.c.id == pairing.id, "unpaired")
    its_own = and_(daemons_of(pairing.team_id, pairing.device_id), runners.c.pairing_id == pairing.id)
    evict(db, its_own, "unpaired", settings)
    return ended


def of_device(team_id: str, device_id: str) -> ColumnElement[bool]:
    return and_(pairings.c.team_id == team_id, pairings.c.device_id == device_id)


def end_pairings(db: Connection, which: ColumnElement[bool], fault: str) -> bool:
    return db.execute(update(pairings).where(which, pairings.c.ended.is_(None)).values(ended=fault)).rowcount > 0


def find_pairing(db: Connection, token: str) -> Pairing:
    return _find(db, pairings.c.token_hash == tokens.digest(token))


def reread(db: Connection, pairing: Pairing) -> Pairing:
    return _find(db, pairings.c.id == pairing.id)


def _find(db: Connection, which: ColumnElement[bool]) -> Pairing:
    row = db.execute(select(*pairings.c["id", "team_id", "device_id", "user_id"], _FAULT).where(which)).first()
    if row is None:
        raise Unauthenticated("This server does not know that pairing. Use an API key, or run: housecall pair")
    return Pairing(**row._asdict())
