"""The lease check with which every runner callback begins, and how long a lease lasts."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, and_, bindparam, update

from housecall.protocol.wire.callbacks import Progress
from housecall_server.core import tokens
from housecall_server.core.db.database import Record, announce
from housecall_server.core.errors import LeaseLost, NoSuchRun
from housecall_server.core.signals import run_changed
from housecall_server.core.tables.runs import runs
from housecall_server.identity.runners import Runner, require_access
from housecall_server.runs.rows import find_run, update_run

# Its parameters are those of `guard_of`.
IS_HELD = and_(
    runs.c.id == bindparam("run_id"),
    runs.c.holder_id == bindparam("caller_id"),
    runs.c.lease_hash == bindparam("token_hash"),
)
_RENEW_IF_HELD = (
    update(runs).where(IS_HELD).values(lease_expires_at=bindparam("until"), acknowledged=True).returning(runs)
)


class Lease(NamedTuple):
    """What a caller says that it holds, and for how long a callback renews it."""

    runner: Runner
    run_id: str
    token: str
    seconds: float


def guard_of(lease: Lease) -> dict[str, str]:
    return {"run_id": lease.run_id, "caller_id": lease.runner.id, "token_hash": tokens.digest(lease.token)}


def renew(db: Connection, lease: Lease) -> Record:
    """Extend the lease and give its run, locked until the transaction ends; or raise LeaseLost."""
    if run := renew_if_held(db, lease):
        return run
    raise LeaseLost(visible_run(db, lease).status)


def renew_if_held(db: Connection, lease: Lease) -> Record | None:
    run = db.execute(_RENEW_IF_HELD, {**guard_of(lease), "until": time.time() + lease.seconds}).first()
    # A statement of its own: after waiting for a lock, PostgreSQL would look again at the run's row alone.
    require_access(db, lease.runner.id)
    return run


def visible_run(db: Connection, lease: Lease) -> Record:
    """The run, if this runner may know that it exists."""
    run = find_run(db, lease.runner.team_id, lease.run_id)
    if lease.runner.session_id not in (None, run.session_id):
        raise NoSuchRun
    return run


def report_progress(db: Connection, lease: Lease, progress: Progress) -> None:
    run = renew(db, lease)
    latest = progress.model_dump(mode="json", include=set(Progress.model_fields))
    if latest != run.progress:
        update_run(db, run.pk, progress=latest)
        announce(db, run_changed(run.pk))
