"""All that happened to one run, in order."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, select

from housecall.protocol.wire.admin import Moment, Timeline
from housecall.wording.runs import count
from housecall_server.admin.listings import SUBMITTER
from housecall_server.db.database import Record
from housecall_server.db.tables import artifacts, attempts, runners, runs
from housecall_server.errors import NoSuchRun
from housecall_server.runs.views import WITH_RUNNER
from housecall_server.runs.waiting import Fleet, why_waiting

_ENDINGS = {"expired": "was lost", "released": "was released", "cancelled": "was cancelled"}


def timeline(db: Connection, team_id: str, run_id: str) -> Timeline:
    run = db.execute(WITH_RUNNER.add_columns(SUBMITTER).where(runs.c.team_id == team_id, runs.c.id == run_id)).first()
    if run is None:
        raise NoSuchRun
    return Timeline(
        run_id=run.id,
        suite=run.suite,
        status=run.status,
        waiting=why_waiting(run, Fleet(db, team_id)),
        submitted_by=run.submitter,
        moments=list(_moments(db, run)),
    )


def _moments(db: Connection, run: Record) -> Iterator[Moment]:
    """Ordered by attempt and not by time, since replicas' clocks may differ."""
    by = f" by {run.submitter}" if run.submitter else ""
    origin = f", from run {run.parent_run_id}" if run.parent_run_id else ""
    yield Moment(at=run.created_at, event="submitted", text=f"Submitted{by}{origin}.")
    files = db.execute(select(artifacts).where(artifacts.c.run_pk == run.pk).order_by(artifacts.c.updated_at)).all()
    leases = select(attempts, runners.c.name).join(runners).where(attempts.c.run_pk == run.pk)
    for attempt in db.execute(leases.order_by(attempts.c.attempt)).all():
        yield from _attempt(run, attempt, [file for file in files if file.attempt == attempt.attempt])
    if run.ended_at is not None:
        gate = "Its gate passed." if run.verdict["passed"] else "Its gate did not pass."
        text = f"The run {_ENDINGS.get(run.status, run.status)}. {run.error or gate}"
        yield Moment(
            at=run.ended_at,
            event="ended",
            ending=run.status,
            text="The run was cancelled." if run.status == "cancelled" else text,
        )


def _attempt(run: Record, attempt: Record, files: list[Record]) -> Iterator[Moment]:
    results = run.attempt_results if attempt.ending is None else attempt.results
    whose: dict[str, Any] = {"attempt": attempt.attempt, "runner_id": attempt.runner_id, "device": attempt.name}
    made = count(results, "new result")
    text = f"Attempt {attempt.attempt} was leased to {attempt.name} (runner {attempt.runner_id})."
    if attempt.ending is None:
        text += f" It has {made} so far."
    yield Moment(at=attempt.started_at, event="leased", text=text, results=results, **whose)
    for file in files:
        yield Moment(at=file.updated_at, event="artifact", text=f"Stored {file.name} ({file.size:,} bytes).", **whose)
    if attempt.ending is not None:
        ending = _ENDINGS.get(attempt.ending, attempt.ending)
        text = f"Attempt {attempt.attempt} {ending}, with {made}. {attempt.reason or ''}".rstrip()
        yield Moment(
            at=attempt.ended_at, event="attempt_ended", text=text, results=results, ending=attempt.ending, **whose
        )
