"""An index over some of a table's rows, on both databases."""

from typing import Any

from sqlalchemy import Connection, Index, event, text


def partial_index(name: str, *columns: str, where: str, on_sqlite: str | None = None, unique: bool = False) -> Index:
    index = Index(name, *columns, unique=unique, sqlite_where=text(on_sqlite or where))

    # Naming PostgreSQL's option any sooner would import its dialect, at the start of every local run.
    @event.listens_for(index, "before_create")
    def on_postgresql(target: Index, connection: Connection, **_: Any) -> None:
        if connection.dialect.name == "postgresql":
            target.dialect_options["postgresql"]["where"] = text(where)

    return index
