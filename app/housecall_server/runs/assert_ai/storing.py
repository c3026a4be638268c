"""Store an assert-ai run's artifacts as its plan and results, however the run ends."""

import asyncio
from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, select, update

from housecall.protocol.wire.assert_ai import ASSERT_AI
from housecall.protocol.wire.callbacks import PlanCallback
from housecall_server.core.blobs import Blobs, storage_failures
from housecall_server.core.db.database import Database, Record, blobs_of, chunks
from housecall_server.core.errors import Unavailable
from housecall_server.core.tables.runs import artifacts, attempts, runs
from housecall_server.runs.assert_ai.reading import ParsedRun, Reader
from housecall_server.runs.lease import IS_HELD, Lease, guard_of, renew_if_held
from housecall_server.runs.results.plan import insert_plan
from housecall_server.runs.results.storing import fill_trials
from housecall_server.runs.results.summaries import RunningTally
from housecall_server.runs.rows import add_notes, find_run, update_run

# How many results are serialized at once. One may be megabytes.
_STORED_AT_ONCE = 500
_UNREADABLE = "The server could not read the run's artifacts as it ended, so it has no results. The artifacts are kept."
_HELD_WITHOUT_RESULTS = select(*runs.c["pk", "team_id", "case_count"]).where(
    IS_HELD, runs.c.engine == ASSERT_AI, runs.c.plan_hash.is_(None)
)


async def read_before_complete(db: Database, blobs: Blobs, lease: Lease) -> ParsedRun | None:
    """Read the run's artifacts outside any transaction. Returns None for another engine's run, or a lost lease."""

    def find(db: Connection) -> tuple[Record | None, dict[str, str]]:
        run = db.execute(_HELD_WITHOUT_RESULTS, guard_of(lease)).first()
        return run, latest_files(db, run.pk)[1] if run else {}

    run, files = await db.read(find)
    if run is None:
        return None
    # Reading can be slow, so renew the lease first.
    await db.write(renew_if_held, lease)
    return await asyncio.to_thread(read_files, blobs, run, files)


def store_if_held(db: Connection, lease: Lease, parsed: ParsedRun) -> None:
    if (run := renew_if_held(db, lease)) and run.plan_hash is None:
        store_parsed(db, run, parsed, run.attempt)


def latest_files(db: Connection, run_pk: int) -> tuple[int, dict[str, str]]:
    """Return the last attempt that uploaded rows, or 0, and the hashes of its artifacts by name."""
    stored = db.execute(select(artifacts).where(artifacts.c.run_pk == run_pk)).all()
    # Another attempt generates different cases under the same ids, so rows of two attempts are never mixed.
    latest = max((row.attempt for row in stored if row.name.endswith(".jsonl")), default=0)
    return latest, {row.name: row.sha256 for row in stored if row.attempt == latest or not latest}


def read_files(blobs: Blobs, run: Record, files: Mapping[str, str], *, interrupted: bool = False) -> ParsedRun:
    """Parse the run's artifacts from the blob store. This blocks."""

    def open_artifact(name: str) -> Iterable[bytes] | None:
        return blobs.open(run.team_id, files[name])[1] if name in files else None

    with storage_failures():
        return Reader(open_artifact, run.case_count, interrupted=interrupted).read()


def store_parsed(db: Connection, run: Record, parsed: ParsedRun, attempt: int) -> None:
    """Store parsed artifacts as the plan and results. The run is locked, and has no plan yet."""
    insert_plan(db, run, PlanCallback(lease_token="", cases=parsed.cases, usage=parsed.writing_usage))
    add_notes(db, run, parsed.notes)
    for result, case in zip(parsed.results, parsed.cases, strict=True):
        result.attempt, result.case_hash = attempt, case.hash
    for batch in chunks(list(enumerate(parsed.results)), _STORED_AT_ONCE):
        fill_trials(db, find_run(db, run.team_id, run.id), dict(batch), attempt_results=len(parsed.results))
    # assert-ai counts its judge's tokens for the run, and not for each case.
    tally = RunningTally.of(find_run(db, run.team_id, run.id))
    tally.spend("judge", parsed.judge_usage)
    update_run(db, run.pk, tally=tally.dump())


def keep_results(db: Connection, run: Record) -> Record:
    """Store the results of a locked run that ends without `complete`, and return its updated row.

    The files are read under the lock, so that no upload can arrive between the reading and the end.
    """
    attempt, files = latest_files(db, run.pk)
    if not attempt:
        return run
    try:
        parsed = read_files(blobs_of(db), run, files, interrupted=True)
    except Unavailable:
        # A cancel stops the spending, so it must succeed even when the blob store is down.
        add_notes(db, run, [_UNREADABLE])
    else:
        store_parsed(db, run, parsed, attempt)
        its_own = update(attempts).where(attempts.c.run_pk == run.pk, attempts.c.attempt == attempt)
        db.execute(its_own.values(results=len(parsed.results)))
    return db.execute(select(runs).where(runs.c.pk == run.pk)).one()
