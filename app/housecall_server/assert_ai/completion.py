"""`complete` of an assert-ai run: its artifacts are read first, and stored as results in the same transaction."""

import asyncio
from collections.abc import Iterable

from sqlalchemy import Connection, select

from housecall.protocol.assert_ai import ASSERT_AI
from housecall.protocol.callbacks import CompleteCallback, PlanCallback
from housecall_server.artifacts.blobs import Blobs, storage_failures
from housecall_server.assert_ai.reading import Reader, Reading
from housecall_server.db.database import Database, Record, chunks
from housecall_server.db.tables import artifacts, runs
from housecall_server.leases import endings
from housecall_server.leases.lease import IS_HELD, Lease, guard_of, renew, renew_if_held
from housecall_server.leases.transitions import Terminal
from housecall_server.runs.lookup import update_run
from housecall_server.runs.plan import store_plan
from housecall_server.runs.results import store_results
from housecall_server.runs.summaries import RunningTally

# Results that are serialized at once. One may be megabytes.
_STORED_AT_ONCE = 500
_ONLY_ARTIFACTS = select(*runs.c["pk", "team_id", "case_count"]).where(
    IS_HELD, runs.c.engine == ASSERT_AI, runs.c.plan_hash.is_(None)
)


async def complete_run(db: Database, blobs: Blobs, lease: Lease, report: CompleteCallback) -> Terminal:
    """Any run's. One of our own engine has its results already."""
    run, files = await db.read(_unread, lease)
    if run is None:
        return await db.write(endings.complete, lease, report)

    def open_artifact(name: str) -> Iterable[bytes] | None:
        return blobs.open(run.team_id, files[name])[1] if name in files else None

    # For the time that reading takes.
    await db.write(renew_if_held, lease)
    with storage_failures():
        reading = await asyncio.to_thread(Reader(open_artifact, run.case_count).read)
    return await db.write(_store_and_complete, lease, report, reading)


def _unread(db: Connection, lease: Lease) -> tuple[Record | None, dict[str, str]]:
    """The run, if the caller holds it and it has only artifacts; and their hashes by name."""
    run = db.execute(_ONLY_ARTIFACTS, guard_of(lease)).first()
    if run is None:
        return None, {}
    stored = db.execute(select(artifacts).where(artifacts.c.run_pk == run.pk)).all()
    # Another device writes other cases under the same ids, so rows of two attempts are never joined.
    latest = max((row.attempt for row in stored if row.name.endswith(".jsonl")), default=0)
    return run, {row.name: row.sha256 for row in stored if row.attempt == latest or not latest}


def _store_and_complete(db: Connection, lease: Lease, report: CompleteCallback, reading: Reading) -> Terminal:
    if (run := renew_if_held(db, lease)) and run.plan_hash is None:
        plan = PlanCallback(lease_token="", cases=reading.cases, notes=reading.notes, usage=reading.writing_usage)
        store_plan(db, lease, plan)
        for batch in chunks(reading.results, _STORED_AT_ONCE):
            store_results(db, lease, batch)
        # assert-ai counts its judge's tokens for the run, and not for each case.
        tally = RunningTally.of(renew(db, lease))
        tally.spend("judge", reading.judge_usage)
        update_run(db, run.pk, tally=tally.dump())
    return endings.complete(db, lease, report)
