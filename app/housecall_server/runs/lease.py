"""The lease check with which every runner callback begins. It refuses a runner that has lost the run."""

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

# `guard_of` supplies its parameters.
IS_HELD = and_(
    runs.c.id == bindparam("run_id"),
    runs.c.holder_id == bindparam("caller_id"),
    runs.c.lease_hash == bindparam("token_hash"),
)
_RENEW_IF_HELD = (
    update(runs).where(IS_HELD).values(lease_expires_at=bindparam("until"), acknowledged=True).returning(runs)
)


class Lease(NamedTuple):
    """The lease that a runner claims to hold, and how long a callback renews it for."""

    runner: Runner
    run_id: str
    token: str
    seconds: float


def guard_of(lease: Lease) -> dict[str, str]:
    return {"run_id": lease.run_id, "caller_id": lease.runner.id, "token_hash": tokens.digest(lease.token)}


def renew(db: Connection, lease: Lease) -> Record:
    """Extend the lease and return its run, locked until the transaction ends. Raises LeaseLost."""
    if run := renew_if_held(db, lease):
        return run
    raise LeaseLost(visible_run(db, lease).status)


def renew_if_held(db: Connection, lease: Lease) -> Record | None:
    run = db.execute(_RENEW_IF_HELD, {**guard_of(lease), "until": time.time() + lease.seconds}).first()
    # A separate statement: after a lock wait, PostgreSQL rechecks only the run's row, not the runner's access.
    require_access(db, lease.runner.id)
    return run


def visible_run(db: Connection, lease: Lease) -> Record:
    """Return the run. A session's runner gets NoSuchRun for a run of another session."""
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
