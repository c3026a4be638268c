"""Find a run for a caller. Another team's run does not exist."""

from sqlalchemy import Connection, bindparam, select

from housecall_server.db.database import Record
from housecall_server.db.tables import runs
from housecall_server.errors import NoSuchRun

_BY_ID = select(runs).where(runs.c.id == bindparam("run_id"), runs.c.team_id == bindparam("team_id"))


def find_run(db: Connection, team_id: str, run_id: str) -> Record:
    run = db.execute(_BY_ID, {"run_id": run_id, "team_id": team_id}).first()
    if run is None:
        raise NoSuchRun
    return run


def has_run(db: Connection, team_id: str, run_id: str) -> bool:
    return db.execute(_BY_ID, {"run_id": run_id, "team_id": team_id}).first() is not None


def hold_run(db: Connection, team_id: str, run_id: str) -> Record:
    """For new rows that depend on this run, which then cannot be deleted until the transaction ends."""
    run = db.execute(_BY_ID.with_for_update(read=True, key_share=True), {"run_id": run_id, "team_id": team_id}).first()
    if run is None:
        raise NoSuchRun
    return run
