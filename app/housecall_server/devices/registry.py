"""Registered runners, and what each of them offers."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, Select, and_, bindparam, exists, insert, or_, select

from housecall.protocol.wire.devices import Device, OfferedTarget, RunnerIdentity
from housecall_server.auth import tokens
from housecall_server.db.database import Record
from housecall_server.db.tables import runners, runs
from housecall_server.devices.ownership import Sponsor
from housecall_server.devices.standing import FAULT, REASONS, require_standing

_COLUMNS = runners.c[
    "id", "team_id", "session_id", "device_id", "capabilities", "labels", "targets", "owner_id", "target_capabilities"
]
# Those that take the team's queued runs, so not the runners of sessions.
ONLINE = select(*_COLUMNS).where(
    runners.c.team_id == bindparam("team_id"),
    runners.c.online_until > bindparam("now", callable_=time.time, type_=Double),
    runners.c.session_id.is_(None),
    FAULT.is_(None),
)
_BY_HASH = select(*_COLUMNS, FAULT.label("fault")).where(runners.c.token_hash == bindparam("hash"))
_LOCK = select(runners.c.connection_id).where(runners.c.id == bindparam("runner")).with_for_update(key_share=True)

# A session's runner lives only as long as it has a run to finish; a resume hands its runs to another.
IS_ALIVE: ColumnElement[bool] = and_(
    or_(runners.c.session_id.is_(None), exists().where(runs.c.runner_id == runners.c.id, runs.c.ended_at.is_(None))),
    FAULT.is_(None),
)


@dataclass(frozen=True)
class Runner:
    """What never changes about a runner. `targets` maps each offered name to its revision."""

    id: str
    team_id: str
    session_id: str | None
    device_id: str
    capabilities: Sequence[str]
    labels: Mapping[str, str]
    targets: Mapping[str, str | None]
    # Set when it takes only that person's runs.
    owner_id: str | None
    target_capabilities: Mapping[str, Sequence[str]] | None = None


def register(
    db: Connection,
    sponsor: Sponsor,
    device: Device,
    *,
    labels: Mapping[str, str] | None = None,
    targets: Sequence[OfferedTarget] = (),
    target_capabilities: Mapping[str, Sequence[str]] | None = None,
    owner_id: str | None = None,
    session_id: str | None = None,
    online_for: float = 0,
) -> RunnerIdentity:
    identity = RunnerIdentity(
        runner_id=tokens.new_id(), runner_token=tokens.new_token(tokens.RUNNER), owner_id=owner_id
    )
    now = time.time()
    db.execute(
        insert(runners).values(
            id=identity.runner_id,
            team_id=sponsor.team_id,
            user_id=sponsor.user_id,
            key_id=sponsor.key_id,
            pairing_id=sponsor.pairing_id,
            owner_id=owner_id,
            token_hash=tokens.digest(identity.runner_token),
            session_id=session_id,
            device_id=device.device_id,
            name=device.label or device.device_id,
            capabilities=[name for name, has in device.capabilities.items() if has],
            labels=labels or {},
            targets={target.name: target.revision for target in targets},
            target_capabilities=target_capabilities or None,
            # Only Device's own fields: a claim also carries its token.
            device=device.model_dump(mode="json", include=set(Device.model_fields)),
            online_until=now + online_for if online_for else 0,
            created_at=now,
        )
    )
    require_standing(db, identity.runner_id)
    return identity


def find_runner(db: Connection, token: str) -> Runner | None:
    """Raises Unauthenticated, with the reason, for one that has lost its standing."""
    row = db.execute(_BY_HASH, {"hash": tokens.digest(token)}).first()
    if row and row.fault:
        raise REASONS[row.fault].refusal()
    return _runner(row) if row else None


def online_runners(
    db: Connection, team_id: str, query: Select[*tuple[Any, ...]] = ONLINE, **values: Any
) -> Iterator[Runner]:
    """`query` is built on ONLINE, and `values` are its own parameters."""
    return map(_runner, db.execute(query, {"team_id": team_id, **values}).all())


def lock_runner(db: Connection, runner_id: str) -> str | None:
    """Lock the runner's row and give its connection's id. Whoever locks a runner and a run locks the runner first."""
    connection_id: str | None = db.scalar(_LOCK, {"runner": runner_id})
    return connection_id


def _runner(row: Record) -> Runner:
    return Runner(*row[: len(_COLUMNS)])
