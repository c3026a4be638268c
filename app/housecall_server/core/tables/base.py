"""The metadata, column types and index helpers that all tables share."""

import json
from typing import Any

from sqlalchemy import (
    Column,
    Connection,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
    event,
    text,
)

from housecall.protocol.text import dump_json


class JsonText(TypeDecorator[Any]):
    """JSON stored as text. Unlike jsonb, it holds any string and reads the same on both databases."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def team_column() -> Column[str]:
    return Column("team_id", Text, ForeignKey("teams.id"), nullable=False)


def run_column(*, primary_key: bool = True) -> Column[int]:
    return Column("run_pk", Integer, ForeignKey("runs.pk", ondelete="CASCADE"), primary_key=primary_key, nullable=False)


def partial_index(name: str, *columns: str, where: str, on_sqlite: str | None = None, unique: bool = False) -> Index:
    index = Index(name, *columns, unique=unique, sqlite_where=text(on_sqlite or where))

    # Set PostgreSQL's option late, because naming it imports that dialect, which would slow every local run.
    @event.listens_for(index, "before_create")
    def on_postgresql(target: Index, connection: Connection, **_: Any) -> None:
        if connection.dialect.name == "postgresql":
            target.dialect_options["postgresql"]["where"] = text(where)

    return index
