"""Every column that names a blob. A blob that none of them names is left out of backups, and pruned."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, FromClause, select

from housecall_server.db.suite_tables import spreadsheet_sessions, spreadsheets, suite_versions
from housecall_server.db.tables import artifacts, run_files, runs, sessions, specs


class BlobId(NamedTuple):
    team_id: str
    sha256: str


class Reference(NamedTuple):
    """`owner` is the table that has the row's team, if its own has not.

    In a JSON value, `within` leads to the hash, or to an object whose keys are hashes.
    """

    column: Column[Any]
    owner: FromClause | None = None
    within: tuple[str, ...] = ()


REFERENCES = (
    Reference(artifacts.c.sha256, runs),
    Reference(run_files.c.sha256, runs),
    Reference(runs.c.cases_sha256),
    # A session that has not been claimed has no runs yet.
    Reference(specs.c.outline, sessions, ("cases_sha256",)),
    Reference(specs.c.outline, sessions, ("files",)),
    Reference(suite_versions.c.body, within=("cases", "sha256")),
    Reference(spreadsheets.c.sha256),
    Reference(spreadsheets.c.layout, within=("table",)),
    Reference(spreadsheet_sessions.c.rows_sha256, sessions),
)


def named_blobs(db: Connection) -> set[BlobId]:
    return {blob for reference in REFERENCES for blob in _named_by(db, reference)}


def _named_by(db: Connection, reference: Reference) -> Iterator[BlobId]:
    column, owner = reference.column, reference.owner
    rows = column.table if owner is None else column.table.join(owner)
    query = select((column.table if owner is None else owner).c.team_id, column).select_from(rows)
    for team_id, value in db.execute(query.execution_options(yield_per=500)):
        for key in reference.within:
            value = value.get(key) if isinstance(value, dict) else None
        for sha256 in [value] if isinstance(value, str) else value or ():
            yield BlobId(team_id, sha256)
