"""A backup is a ZIP file: a manifest, each table as JSON lines, and each blob under its team and hash."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints
from sqlalchemy import Column, MetaData, Table, TableClause, TypeDecorator, column, create_engine, table
from sqlalchemy.types import TypeEngine

from housecall_server.artifacts.references import BlobId
from housecall_server.db import schema
from housecall_server.db.tables import metadata

FORMAT = 1
MANIFEST = "housecall-backup.json"


class Heading(BaseModel):
    """What every format to come keeps, so that an older reader can say why it cannot go on."""

    format: int
    housecall: str
    revision: str


class TableCopy(BaseModel):
    """Each line of its member is one row: a JSON array in the order of `columns`."""

    columns: list[str]
    rows: int
    sha256: str


class Manifest(Heading):
    """`blobs` has the hashes of each team's."""

    created_at: datetime
    tables: dict[str, TableCopy]
    blobs: dict[
        Annotated[str, StringConstraints(pattern=r"^[\w-]+$")],
        list[Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]],
    ]

    def blob_ids(self) -> list[BlobId]:
        return [BlobId(team_id, sha256) for team_id, hashes in self.blobs.items() for sha256 in hashes]


def table_member(name: str) -> str:
    return f"tables/{name}.jsonl"


def blob_member(blob: BlobId) -> str:
    return f"blobs/{blob.team_id}/{blob.sha256}"


def tables_at(revision: str) -> list[Table]:
    """The tables of that schema, each after those that it refers to."""
    if revision == schema.HEAD:
        return metadata.sorted_tables
    from alembic import command

    older, scratch = MetaData(), create_engine("sqlite://")
    with scratch.begin() as db:
        command.upgrade(schema.alembic_config(db), revision)
        older.reflect(db, only=lambda name, _: name != "alembic_version")
    scratch.dispose()
    return older.sorted_tables


def as_stored(source: Table) -> TableClause:
    """The table with plain types and no defaults, through which JSON text passes unread and unchanged."""
    return table(source.name, *(column(each.name, _plain_type(each)) for each in source.columns))


def _plain_type(of: Column[Any]) -> TypeEngine[Any]:
    return of.type.impl_instance if isinstance(of.type, TypeDecorator) else of.type.as_generic()
