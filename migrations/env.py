"""Alembic's entry point. The server passes its own connection; the alembic command uses HOUSECALL_DATABASE_URL."""

from pathlib import Path
from typing import Any, Literal

from alembic import context
from sqlalchemy import Connection

from housecall_server.core.db import schema  # noqa: F401 (it imports every module of tables)
from housecall_server.core.db.engines import open_engine, resolve_url
from housecall_server.core.settings import load_settings
from housecall_server.core.tables.base import JsonText, metadata


def _render(kind: str, item: Any, _context: Any) -> str | Literal[False]:
    """A migration names no code of ours, which may have changed by the time that it runs."""
    return "sa.Text()" if kind == "type" and isinstance(item, JsonText) else False


def _migrate(db: Connection) -> None:
    context.configure(connection=db, target_metadata=metadata, render_as_batch=True, render_item=_render)
    with context.begin_transaction():
        context.run_migrations()


if connection := context.config.attributes.get("connection"):
    _migrate(connection)
elif url := load_settings().database_url:
    with open_engine(resolve_url(url, Path()), writes=True).begin() as connection:
        _migrate(connection)
else:
    raise SystemExit("Set HOUSECALL_DATABASE_URL to the database that alembic should work on.")
