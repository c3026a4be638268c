"""A run's row: found for a caller, to whom another team's run does not exist, and changed under its lock."""

from typing import Any

from sqlalchemy import Connection, bindparam, select, update

from housecall_server.db.database import Record
from housecall_server.db.tables import runs
from housecall_server.errors import NoSuchRun

_BY_ID = select(runs).where(runs.c.id == bindparam("run_id"), runs.c.team_id == bindparam("team_id"))
_UPDATE = update(runs).where(runs.c.pk == bindparam("run_pk"))


def find_run(db: Connection, team_id: str, run_id: str) -> Record:
    run = db.execute(_BY_ID, {"run_id": run_id, "team_id": team_id}).first()
    if run is None:
        raise NoSuchRun
    return run


def update_run(db: Connection, run_pk: int, **columns: Any) -> None:
    """Any column but the status, which only `leases.transitions` changes."""
    db.execute(_UPDATE, {"run_pk": run_pk, **columns})


def has_run(db: Connection, team_id: str, run_id: str) -> bool:
    return db.execute(_BY_ID, {"run_id": run_id, "team_id": team_id}).first() is not None


def hold_run(db: Connection, team_id: str, run_id: str) -> Record:
    """For new rows that depend on this run, which then cannot be deleted until the transaction ends."""
    run = db.execute(_BY_ID.with_for_update(read=True, key_share=True), {"run_id": run_id, "team_id": team_id}).first()
    if run is None:
        raise NoSuchRun
    return run
