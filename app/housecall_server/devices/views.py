"""The team's devices, as the API shows them."""

import time
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, exists, func, select

from housecall.protocol.results.runs import Page
from housecall.protocol.wire.admin import KnownDevice
from housecall_server.db.database import Record
from housecall_server.db.device_tables import devices, pairings
from housecall_server.db.listing import cut
from housecall_server.db.people_tables import users
from housecall_server.db.tables import runners
from housecall_server.devices.registry import IS_ALIVE
from housecall_server.devices.standing import FAULT, person_fault

_ON_DEVICE = and_(runners.c.team_id == devices.c.team_id, runners.c.device_id == devices.c.id)
_PAIRED = exists().where(
    pairings.c.team_id == devices.c.team_id,
    pairings.c.device_id == devices.c.id,
    pairings.c.ended.is_(None),
    person_fault(pairings.c.user_id).is_(None),
)


def list_devices(db: Connection, team_id: str, after: int | None, limit: int) -> Page[KnownDevice]:
    """Oldest first."""
    found, cursor = cut(_show(db, team_id, devices.c.pk > (after or 0), limit + 1), limit, lambda shown: shown[0])
    return Page[KnownDevice](items=[device for _, device in found], next_cursor=cursor)


def show_device(db: Connection, team_id: str, device_id: str) -> KnownDevice:
    return _show(db, team_id, devices.c.id == device_id, 1)[0][1]


def offers(runner: Record) -> dict[str, Any]:
    targets = [{"name": name, "revision": revision} for name, revision in runner.targets.items()]
    return {"capabilities": runner.capabilities, "labels": runner.labels, "targets": targets}


def _show(db: Connection, team_id: str, which: ColumnElement[bool], limit: int) -> list[tuple[int, KnownDevice]]:
    query = select(
        devices,
        users.c.email.label("owner"),
        _PAIRED.label("paired"),
        exists().where(_ON_DEVICE, runners.c.online_until > time.time(), IS_ALIVE).label("online"),
        select(func.max(runners.c.last_seen_at)).where(_ON_DEVICE).scalar_subquery().label("last_seen_at"),
    ).outerjoin(users, users.c.id == devices.c.user_id)
    rows = db.execute(query.where(devices.c.team_id == team_id, which).order_by(devices.c.pk).limit(limit)).all()
    their_daemons = select(runners).where(
        runners.c.team_id == team_id,
        runners.c.device_id.in_([row.id for row in rows]),
        runners.c.session_id.is_(None),
        FAULT.is_(None),
    )
    daemons = {runner.device_id: runner for runner in db.execute(their_daemons)}
    return [(row.pk, _device(row, daemons.get(row.id))) for row in rows]


def _device(row: Record, daemon: Record | None) -> KnownDevice:
    derived = {
        "owner_id": row.user_id,
        "shared": daemon is not None and daemon.owner_id is None,
        "revoked_at": row.revoked_at if row.revoked else None,
    }
    return KnownDevice.model_validate(row._asdict() | derived | (offers(daemon) if daemon else {}))
