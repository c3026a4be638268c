"""End an attempt or a run on request: a runner completes or releases it, or a person cancels or requeues it."""

import json

from sqlalchemy import Connection, update

from housecall.protocol.wire.callbacks import CompleteCallback, ReleaseCallback
from housecall_server.core import tokens
from housecall_server.core.errors import Conflict, LeaseLost
from housecall_server.core.settings import Settings
from housecall_server.core.tables.runs import runs
from housecall_server.identity.audit import record
from housecall_server.identity.keys import Caller
from housecall_server.identity.runners import disconnect
from housecall_server.leases.transitions import Terminal, finish, lose_lease, release
from housecall_server.runs.lease import Lease, renew, renew_if_held, visible_run
from housecall_server.runs.results.summaries import RunningTally
from housecall_server.runs.rows import add_notes, lock_run_of, update_run


def complete(db: Connection, lease: Lease, report: CompleteCallback) -> Terminal:
    """End the run as its runner reports. The same report under the same lease can be sent any number of times."""
    status: Terminal = "completed" if report.ok else "failed"
    completion = tokens.digest(json.dumps([lease.runner.id, lease.token, report.ok, report.error, report.exit_code]))
    if report.leaving:
        # In this transaction, so that the runner is not offered another run as it exits.
        disconnect(db, lease.runner.id)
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
        disconnect(db, lease.runner.id)
    run, reason = renew(db, lease), request.reason or "The runner handed the run back."
    if request.outdated and run.plan_hash is None:  # no trial has run, so any revision may take it
        update_run(db, run.pk, leased_target=None)
    if request.failed:
        lose_lease(db, run, reason, settings, "released")
    else:
        release(db, run, reason, settings)


def requeue(db: Connection, caller: Caller, run_id: str, settings: Settings) -> None:
    """Take the lease away. This is not the run's fault, so it does not count as a failed attempt."""
    run = lock_run_of(db, caller.team_id, run_id)
    if run.status == "queued":
        raise Conflict("The run is already queued, so it has no lease to take away.")
    if run.status != "running":
        raise Conflict(f"The run has ended ({run.status}). Run it again with: housecall runs retry {run.id}")
    release(db, run, "An admin put the run back in the queue.", settings, tell_runner=True)
    record(db, caller, "run.requeue", run.id, f"attempt {run.attempt}, held by runner {run.holder_id}")


def cancel(db: Connection, caller: Caller, run_id: str) -> None:
    run = lock_run_of(db, caller.team_id, run_id)
    if run.status in ("completed", "failed"):
        raise Conflict(f"The run has already {run.status}, so there is nothing to cancel.")
    if run.status != "cancelled":
        finish(db, run, "cancelled", "The run was cancelled.")
        record(db, caller, "run.cancel", run_id, f"it was {run.status}")
