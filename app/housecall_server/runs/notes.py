"""The warnings that are kept with a run, because they bear on its verdict."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, select

from housecall_server.db.database import Record
from housecall_server.db.tables import runs
from housecall_server.runs.lookup import update_run

_MAX_KEPT = 50


def add_notes(db: Connection, run: Record, notes: Sequence[str]) -> None:
    """A note that the run has already, also after the name of a file and a line, is not added again."""
    kept = list(run.notes or [])
    for note in notes:
        if len(kept) < _MAX_KEPT and not any(known.endswith(note) for known in kept):
            kept.append(note)
    if kept != (run.notes or []):
        update_run(db, run.pk, notes=kept)


def add_notes_by_suite(db: Connection, session_id: str, notes: Mapping[str, Sequence[str]]) -> None:
    for run in db.execute(select(*runs.c["pk", "suite", "notes"]).where(runs.c.session_id == session_id)).all():
        add_notes(db, run, notes.get(run.suite, ()))
