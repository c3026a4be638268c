"""The ways in which a runner ends an attempt or a run."""

import json

from sqlalchemy import Connection, update

from housecall.protocol.wire.callbacks import CompleteCallback, ReleaseCallback
from housecall_server.auth import tokens
from housecall_server.db.tables import runners, runs
from housecall_server.errors import LeaseLost
from housecall_server.leases.lease import Lease, renew, renew_if_held, visible_run
from housecall_server.leases.transitions import Terminal, finish, lose, release
from housecall_server.runs.lookup import update_run
from housecall_server.runs.notes import add_notes
from housecall_server.runs.summaries import RunningTally
from housecall_server.settings import Settings


def complete(db: Connection, lease: Lease, report: CompleteCallback) -> Terminal:
    """End the run as its runner says. The same report under the same lease may be sent any number of times."""
    status: Terminal = "completed" if report.ok else "failed"
    completion = tokens.digest(json.dumps([lease.runner.id, lease.token, report.ok, report.error, report.exit_code]))
    if report.leaving:
        _disconnect(db, lease)
    if run := renew_if_held(db, lease):
        if report.usage and run.plan_hash is None:
            tally = RunningTally.of(run)
            tally.spend("generator", report.usage)
            run = db.execute(update(runs).where(runs.c.pk == run.pk).values(tally=tally.dump()).returning(runs)).one()
        add_notes(db, run, report.notes)
        if report.mixed:
            update_run(db, run.pk, mixed=True)
        error = None if report.ok else report.error or "The runner reported a failure, and gave no reason."
        finish(db, run, status, error, completion=completion)
    elif (ended := visible_run(db, lease)).completion_hash != completion:
        raise LeaseLost(ended.status)
    return status


def hand_back(db: Connection, lease: Lease, request: ReleaseCallback, settings: Settings) -> None:
    if request.leaving:
        _disconnect(db, lease)
    run, reason = renew(db, lease), request.reason or "The runner handed the run back."
    if request.outdated and run.plan_hash is None:  # it has begun on no build, so any revision may take it
        db.execute(update(runs).where(runs.c.pk == run.pk).values(leased_target=None))
    if request.failed:
        lose(db, run, reason, settings, "released")
    else:
        release(db, run, reason, settings)


def _disconnect(db: Connection, lease: Lease) -> None:
    """In the transaction that frees the runner, so that it is not offered another run as it exits."""
    db.execute(update(runners).where(runners.c.id == lease.runner.id).values(connection_id=None, online_until=0))
