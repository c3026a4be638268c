"""What an admin can do to a run."""

from sqlalchemy import Connection, select

from housecall_server.audit.log import record
from housecall_server.auth.keys import Caller
from housecall_server.db.tables import runs
from housecall_server.errors import Conflict, NoSuchRun
from housecall_server.leases import endings
from housecall_server.leases.transitions import lock_run, release
from housecall_server.runs.lookup import find_run
from housecall_server.settings import Settings


def requeue(db: Connection, caller: Caller, run_id: str, settings: Settings) -> None:
    """Take the lease away. It is no fault of the run's, so it does not count toward giving up."""
    run = lock_run(db, select(runs).where(runs.c.id == run_id, runs.c.team_id == caller.team_id))
    if run is None:
        raise NoSuchRun
    if run.status == "queued":
        raise Conflict("The run is already queued, so it has no lease to take away.")
    if run.status != "running":
        raise Conflict(f"The run has ended ({run.status}). Run it again with: housecall runs retry {run.id}")
    release(db, run, "An admin put the run back in the queue.", settings, tell_runner=True)
    record(db, caller, "run.requeue", run.id, f"attempt {run.attempt}, held by runner {run.holder_id}")


def cancel(db: Connection, caller: Caller, run_id: str) -> None:
    before = find_run(db, caller.team_id, run_id)
    endings.cancel(db, caller.team_id, run_id)
    if before.status != "cancelled":
        record(db, caller, "run.cancel", run_id, f"it was {before.status}")
