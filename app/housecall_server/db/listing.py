"""Pages of a table that has `id` and `created_at`."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Select, Table, tuple_

from housecall_server.db.database import Record
from housecall_server.errors import Invalid


def oldest_first(
    db: Connection, query: Select[*tuple[Any, ...]], table: Table, cursor: str | None, limit: int
) -> tuple[Sequence[Record], str | None]:
    """The rows and the next cursor, which still works if its own row has since been deleted."""
    if cursor:
        last_id, _, created_at = cursor.partition("_")
        try:
            query = query.where(tuple_(table.c.created_at, table.c.id) > (float(created_at), last_id))
        except ValueError:
            raise Invalid("This cursor is not one that the server gave. Pass it back unchanged.") from None
    rows = db.execute(query.order_by(table.c.created_at, table.c.id).limit(limit + 1)).all()
    last = rows[limit - 1] if len(rows) > limit else None
    return rows[:limit], f"{last.id}_{last.created_at!r}" if last else None
