"""Note when each API key was last used, without making reads wait for the database's writer."""

import asyncio
import time
from contextlib import suppress

from sqlalchemy import Connection, update
from sqlalchemy.exc import DBAPIError

from housecall_server.db.database import Database, Record
from housecall_server.db.tables import api_keys

# Too low, and every read costs a write. Too high, and a key in use looks forgotten.
_PRECISION_SECONDS = 60
# How long a request waits for the note. Too low, and a listing misses the use just before it.
_PATIENCE_SECONDS = 0.25

_under_way: dict[str, asyncio.Task[None]] = {}


async def note_use(database: Database, key: Record) -> None:
    if key.id in _under_way or time.time() - (key.last_used_at or 0) < _PRECISION_SECONDS:
        return
    task = _under_way[key.id] = asyncio.create_task(_note(database, key.id))
    task.add_done_callback(lambda _: _under_way.pop(key.id, None))
    await asyncio.wait([task], timeout=_PATIENCE_SECONDS)


async def _note(database: Database, key_id: str) -> None:
    def store(db: Connection) -> None:
        db.execute(update(api_keys).where(api_keys.c.id == key_id).values(last_used_at=time.time()))

    # The key's next use tries again.
    with suppress(DBAPIError):
        await database.write(store)
