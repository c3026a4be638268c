"""List uploaded spreadsheets, and delete one with or without its runs."""

from sqlalchemy import Connection, delete, func, select

from housecall.protocol.results.runs import Page
from housecall.protocol.wire.library import UploadedSpreadsheet
from housecall_server.audit.log import record
from housecall_server.auth.keys import Caller
from housecall_server.db.listing import oldest_first
from housecall_server.db.people_tables import audit_entries
from housecall_server.db.suite_tables import spreadsheet_sessions, spreadsheets
from housecall_server.db.tables import runs
from housecall_server.errors import Conflict, Forbidden
from housecall_server.retention.deletion import delete_run
from housecall_server.spreadsheets import store

_WITH_RUNS = spreadsheet_sessions.join(runs, runs.c.session_id == spreadsheet_sessions.c.session_id)
_RUN_COUNT = (
    select(func.count()).select_from(_WITH_RUNS).where(spreadsheet_sessions.c.spreadsheet_id == spreadsheets.c.id)
)
_SHOWN = select(
    *spreadsheets.c["id", "filename", "uploaded_by", "created_at"], _RUN_COUNT.scalar_subquery().label("runs")
)


def list_spreadsheets(db: Connection, team_id: str, cursor: str | None, limit: int) -> Page[UploadedSpreadsheet]:
    rows, more = oldest_first(db, _SHOWN.where(spreadsheets.c.team_id == team_id), spreadsheets, cursor, limit)
    return Page[UploadedSpreadsheet](items=[UploadedSpreadsheet(**row._asdict()) for row in rows], next_cursor=more)


def find_deletable(db: Connection, caller: Caller, spreadsheet_id: str) -> UploadedSpreadsheet:
    """Locks nothing. Raises Forbidden unless the caller uploaded it or is an admin."""
    store.find(db, caller.team_id, spreadsheet_id)
    entry = audit_entries.c
    theirs = select(entry.pk).where(
        entry.team_id == caller.team_id,
        entry.action == "spreadsheet.upload",
        entry.subject == spreadsheet_id,
        entry.user_id == caller.user_id if caller.user_id else entry.key_id == caller.key_id,
    )
    if not caller.is_at_least("admin") and db.scalar(theirs) is None:
        raise Forbidden("Only whoever uploaded a spreadsheet, or an admin, can delete it. Ask one of them.")
    return UploadedSpreadsheet(**db.execute(_SHOWN.where(spreadsheets.c.id == spreadsheet_id)).one()._asdict())


def delete_spreadsheet(db: Connection, caller: Caller, spreadsheet_id: str, with_runs: bool) -> UploadedSpreadsheet:
    """Its blobs stay until they are pruned, since another upload may name them too."""
    store.find(db, caller.team_id, spreadsheet_id, lock=True)
    found = find_deletable(db, caller, spreadsheet_id)
    if with_runs and not caller.is_at_least("admin"):
        raise Forbidden("Only an admin can delete runs. Delete the spreadsheet alone, or ask an admin.")
    of_it = spreadsheet_sessions.c.spreadsheet_id == spreadsheet_id
    its_runs = db.execute(
        select(*runs.c["id", "ended_at"]).select_from(_WITH_RUNS).where(of_it).order_by(runs.c.pk.desc())
    ).all()
    if unfinished := [run.id for run in its_runs if run.ended_at is None]:
        raise Conflict(f"Run {unfinished[0]} of this spreadsheet has not ended. Let it end, or cancel it, first.")
    db.execute(delete(spreadsheet_sessions).where(of_it))
    db.execute(delete(spreadsheets).where(spreadsheets.c.id == spreadsheet_id))
    for run in its_runs if with_runs else ():
        delete_run(db, caller, run.id, "with its spreadsheet: ")
    record(db, caller, "spreadsheet.delete", spreadsheet_id, found.filename)
    return found
