"""Whose a device is. Its id is no secret, so it is this record that stops one person from posing as another's."""

import time
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, exists, insert, select, update

from housecall.protocol.wire.devices import Device
from housecall_server.db.database import Record
from housecall_server.db.device_tables import devices, pairings
from housecall_server.db.tables import api_keys, runners, runs
from housecall_server.db.teams import lock_team
from housecall_server.devices.standing import FAULT, REASONS
from housecall_server.errors import Forbidden


class Sponsor(NamedTuple):
    """The credential behind a runner. A team's key has no `user_id`."""

    team_id: str
    user_id: str | None
    key_id: str | None = None
    pairing_id: str | None = None
    is_admin: bool = False
    # With neither a key nor a pairing: when the person, in a browser, gave their word. None is now.
    issued_at: float | None = None


def daemons_of(team_id: str, device_id: str) -> ColumnElement[bool]:
    return and_(runners.c.team_id == team_id, runners.c.device_id == device_id, runners.c.session_id.is_(None))


def find_device(db: Connection, team_id: str, device_id: str, *, lock: bool = False) -> Record | None:
    """Whoever locks a device and its runners locks the device first."""
    query = select(devices).where(devices.c.team_id == team_id, devices.c.id == device_id)
    return db.execute(query.with_for_update(key_share=True) if lock else query).first()


def admit(db: Connection, sponsor: Sponsor, device: Device) -> Record:
    """Give the device's row, locked, unless it was revoked after the credential was made. If new, it is theirs."""
    known = find_device(db, sponsor.team_id, device.device_id, lock=True) or _add(db, sponsor, device)
    if known.revoked_at is not None and _issued_at(db, sponsor) <= known.revoked_at:
        raise REASONS["revoked"].refusal()
    if known.revoked and known.user_id == sponsor.user_id:
        db.execute(update(devices).where(devices.c.pk == known.pk).values(revoked=False))
    if known.machine_id is None and device.machine_id and known.user_id == sponsor.user_id:
        db.execute(update(devices).where(devices.c.pk == known.pk).values(machine_id=device.machine_id))
    return known


def take(db: Connection, sponsor: Sponsor, device: Device) -> None:
    """Admit the device as the sponsor's own, which it must be to take runs from the team's queue."""
    known = admit(db, sponsor, device)
    require_takeable(db, sponsor, known)
    changes = {"user_id": sponsor.user_id, "revoked": False, **_description(device)}
    db.execute(update(devices).where(devices.c.pk == known.pk).values(changes))


def require_takeable(db: Connection, sponsor: Sponsor, known: Record) -> None:
    if known.user_id == sponsor.user_id and (sponsor.user_id or known.revoked):
        return
    if known.revoked:
        pinned = exists().where(
            runs.c.team_id == known.team_id, runs.c.device_id == known.id, runs.c.ended_at.is_(None)
        )
        if db.scalar(select(pinned)):
            raise Forbidden("Unfinished runs are pinned to this device from its earlier owner. Cancel them first.")
    elif known.user_id is not None:
        raise Forbidden(
            "This device belongs to another person. Use their login or pairing, or have them or an admin "
            f"free it with: housecall admin revoke {known.id}"
        )
    elif not sponsor.is_admin and _is_another_keys(db, sponsor, known):
        raise Forbidden(
            "This device is one of the team's runners. Use the key that registered it, or have an admin "
            f"free it with: housecall admin revoke {known.id}"
        )


def _is_another_keys(db: Connection, sponsor: Sponsor, known: Record) -> bool:
    """Another key of the team may follow the device's own, but only once that has ended."""
    last = select(runners.c.key_id, FAULT).where(daemons_of(known.team_id, known.id))
    key_id, fault = db.execute(last.order_by(runners.c.created_at.desc()).limit(1)).first() or (None, "none yet")
    return fault != "none yet" and key_id != sponsor.key_id and bool(sponsor.user_id or not fault)


def _add(db: Connection, sponsor: Sponsor, device: Device) -> Record:
    # Makes a twin of this request wait here, and then find this one's row.
    lock_team(db, sponsor.team_id)
    if twin := find_device(db, sponsor.team_id, device.device_id, lock=True):
        return twin
    row = {"team_id": sponsor.team_id, "id": device.device_id, "user_id": sponsor.user_id, "created_at": time.time()}
    return db.execute(
        insert(devices).returning(devices), row | _description(device) | {"machine_id": device.machine_id}
    ).one()


def _description(device: Device) -> dict[str, Any]:
    return {"name": device.label or device.device_id, "project_path": device.project_path, "platform": device.platform}


def _issued_at(db: Connection, sponsor: Sponsor) -> float:
    """A key that another key made is as old as that one."""
    key_id = sponsor.key_id
    while key_id and (parent_id := db.scalar(select(api_keys.c.parent_id).where(api_keys.c.id == key_id))):
        key_id = parent_id
    for table, credential_id in ((api_keys, key_id), (pairings, sponsor.pairing_id)):
        if credential_id:
            return float(db.execute(select(table.c.created_at).where(table.c.id == credential_id)).scalar_one())
    return sponsor.issued_at or float("inf")
