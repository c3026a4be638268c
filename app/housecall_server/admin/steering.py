"""What a person can do to a run that has not ended."""

from sqlalchemy import Connection

from housecall_server.audit.log import record
from housecall_server.auth.keys import Caller
from housecall_server.errors import Conflict
from housecall_server.leases.transitions import finish, lock_run_of, release
from housecall_server.settings import Settings


def requeue(db: Connection, caller: Caller, run_id: str, settings: Settings) -> None:
    """Take the lease away. It is no fault of the run's, so it does not count toward giving up."""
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
