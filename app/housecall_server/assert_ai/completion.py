"""`complete` of an assert-ai run: its artifacts are read first, and stored as results in the same transaction."""

import asyncio

from sqlalchemy import Connection, select

from housecall.protocol.wire.assert_ai import ASSERT_AI
from housecall.protocol.wire.callbacks import CompleteCallback
from housecall_server.artifacts.blobs import Blobs
from housecall_server.assert_ai.reading import Reading
from housecall_server.assert_ai.storing import latest_files, read_files, store_reading
from housecall_server.db.database import Database, Record
from housecall_server.db.tables import runs
from housecall_server.leases import endings
from housecall_server.leases.lease import IS_HELD, Lease, guard_of, renew_if_held
from housecall_server.leases.transitions import Terminal

_ONLY_ARTIFACTS = select(*runs.c["pk", "team_id", "case_count"]).where(
    IS_HELD, runs.c.engine == ASSERT_AI, runs.c.plan_hash.is_(None)
)


async def complete_run(db: Database, blobs: Blobs, lease: Lease, report: CompleteCallback) -> Terminal:
    """Any run's. One of our own engine has its results already."""
    run, files = await db.read(_unread, lease)
    if run is None:
        return await db.write(endings.complete, lease, report)
    # For the time that reading takes.
    await db.write(renew_if_held, lease)
    reading = await asyncio.to_thread(read_files, blobs, run, files)
    return await db.write(_store_and_complete, lease, report, reading)


def _unread(db: Connection, lease: Lease) -> tuple[Record | None, dict[str, str]]:
    """The run, if the caller holds it and it has only artifacts; and their hashes by name."""
    run = db.execute(_ONLY_ARTIFACTS, guard_of(lease)).first()
    return run, latest_files(db, run.pk)[1] if run else {}


def _store_and_complete(db: Connection, lease: Lease, report: CompleteCallback, reading: Reading) -> Terminal:
    if (run := renew_if_held(db, lease)) and run.plan_hash is None:
        store_reading(db, run, reading, run.attempt)
    return endings.complete(db, lease, report)
