"""Spreadsheets and their runs in the database."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, insert, select, update

from housecall.protocol.limits import MAX_NOTES
from housecall.protocol.results.comparison import ComparisonOptions
from housecall.protocol.results.runs import Run
from housecall_server.audit.log import record
from housecall_server.auth import tokens
from housecall_server.auth.keys import Caller
from housecall_server.comparisons.baselines import agree_terms
from housecall_server.db.database import Record
from housecall_server.db.suite_tables import spreadsheet_sessions, spreadsheets
from housecall_server.db.tables import runs
from housecall_server.errors import NotFound
from housecall_server.runs.notes import add_notes_by_suite
from housecall_server.runs.views import WITH_RUNNER, show_rows
from housecall_server.spreadsheets.cases import Grading, Prepared, suite_name
from housecall_server.spreadsheets.tables import Layout, Received
from housecall_server.web.audience import Audience

_LISTED = 50


class Spreadsheet(NamedTuple):
    """`grading` is None until somebody has sent its criteria."""

    id: str
    file: Received
    grading: Grading | None
    uploaded_by: str
    created_at: float


class SheetRun(NamedTuple):
    row: Record
    run: Run
    sample: bool
    rows_sha256: str
    sheet: str | None  # which, if the file has several


def add(db: Connection, caller: Caller, file: Received) -> str:
    spreadsheet_id = tokens.new_id()
    who = {"team_id": caller.team_id, "uploaded_by": tokens.masked(caller.name), "created_at": time.time()}
    db.execute(insert(spreadsheets).values(id=spreadsheet_id, **who, **file._asdict()))
    record(db, caller, "spreadsheet.upload", spreadsheet_id, file.filename)
    return spreadsheet_id


def find(db: Connection, team_id: str, spreadsheet_id: str, *, lock: bool = False) -> Spreadsheet:
    wanted = select(spreadsheets).where(spreadsheets.c.id == spreadsheet_id, spreadsheets.c.team_id == team_id)
    if (row := db.execute(wanted.with_for_update() if lock else wanted).first()) is None:
        raise NotFound("No spreadsheet has this id. Pick one under Suites, or upload it again.")
    return _read(row)


def list_newest(db: Connection, team_id: str) -> list[Spreadsheet]:
    newest = select(spreadsheets).where(spreadsheets.c.team_id == team_id).order_by(spreadsheets.c.pk.desc())
    return [_read(row) for row in db.execute(newest.limit(_LISTED))]


def earlier_grading(db: Connection, team_id: str, filename: str) -> Grading | None:
    """That of the last file of this name, so that correcting a file does not cost its criteria."""
    alike = select(spreadsheets.c.grading).where(
        spreadsheets.c.team_id == team_id, spreadsheets.c.filename == filename, spreadsheets.c.grading.is_not(None)
    )
    found = db.scalar(alike.order_by(spreadsheets.c.pk.desc()).limit(1))
    return None if found is None else Grading.model_validate(found)


def earlier_layout(db: Connection, team_id: str, filename: str) -> Layout | None:
    """The last that was confirmed for a file of this name, so that correcting a file does not cost its columns."""
    alike = select(spreadsheets.c.layout).where(spreadsheets.c.team_id == team_id, spreadsheets.c.filename == filename)
    layouts = map(Layout.model_validate, db.scalars(alike.order_by(spreadsheets.c.pk.desc()).limit(_LISTED)).all())
    return next((layout for layout in layouts if layout.ready), None)


def save(db: Connection, spreadsheet: Spreadsheet, choice: Layout | Grading) -> None:
    column = "layout" if isinstance(choice, Layout) else "grading"
    db.execute(update(spreadsheets).where(spreadsheets.c.id == spreadsheet.id).values({column: choice}))


def note_session(
    db: Connection, spreadsheet: Spreadsheet, session_id: str, prepared: Prepared, *, sample: bool
) -> None:
    """A sample is only a part of its suite, so it stays out of the trend."""
    agree_terms(db, session_id, ComparisonOptions(filtered=sample))
    add_notes_by_suite(db, session_id, {prepared.suite.name: prepared.warnings[:MAX_NOTES]})
    row = {"session_id": session_id, "spreadsheet_id": spreadsheet.id, "sample": sample}
    db.execute(insert(spreadsheet_sessions).values(**row, rows_sha256=prepared.rows_sha256))


def list_runs(db: Connection, audience: Audience, spreadsheet: Spreadsheet) -> list[SheetRun]:
    """The newest first, with the retries that were made on their own pages, which have the same rows."""
    query = (
        WITH_RUNNER.add_columns(*spreadsheet_sessions.c["sample", "rows_sha256"])
        .join(spreadsheet_sessions, spreadsheet_sessions.c.session_id == runs.c.session_id)
        .where(spreadsheet_sessions.c.spreadsheet_id == spreadsheet.id)
    )
    found = show_rows(db, audience, query.order_by(runs.c.pk.desc()))
    file = spreadsheet.file
    sheets = {suite_name(file, sheet): sheet for sheet in file.sheets} if len(file.sheets) > 1 else {}
    return [SheetRun(row, run, row.sample, row.rows_sha256, sheets.get(run.suite)) for row, run in found]


def _read(row: Record) -> Spreadsheet:
    file = Received(row.filename, row.sha256, row.sheets, Layout.model_validate(row.layout))
    grading = None if row.grading is None else Grading.model_validate(row.grading)
    return Spreadsheet(row.id, file, grading, row.uploaded_by, row.created_at)
