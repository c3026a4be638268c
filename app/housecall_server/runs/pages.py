"""Pages of a run's results, put together from the stored JSON without parsing it."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from sqlalchemy import Connection, select

from housecall.protocol.results import Outcome, TrialResult
from housecall.protocol.text import clip, dump_json
from housecall_server.db.database import Record
from housecall_server.db.tables import results, specs, trials
from housecall_server.runs.lookup import find_run


class ResultQuery(NamedTuple):
    after: int | None
    limit: int
    max_bytes: int
    outcomes: Sequence[Outcome] = ()
    case_id: str | None = None


class _Trial(NamedTuple):
    """`size` is that of its stored result, if it has one."""

    position: int
    case_id: str
    repeat: int
    size: int | None = None
    started_attempt: int | None = None


def results_page(db: Connection, team_id: str, run_id: str, query: ResultQuery) -> bytes:
    """A Page[TrialResult] in plan order. It holds at least one result, however large, if any is left."""
    run = find_run(db, team_id, run_id)
    found = _planned(db, run, query) if run.plan_hash else _never_planned(db, run, query)
    bodies: dict[int, bytes] = {}
    page: list[_Trial] = []
    room = query.max_bytes
    for trial in found[: query.limit]:
        if trial.size is None:
            bodies[trial.position] = _without_result(run, trial)
        room -= trial.size or len(bodies[trial.position])
        if page and room < 0:
            break
        page.append(trial)
    if stored := [trial.position for trial in page if trial.size is not None]:
        wanted = select(results.c.position, results.c.body).where(results.c.run_pk == run.pk)
        rows = db.execute(wanted.where(results.c.position.in_(stored)))
        bodies.update((position, body.encode()) for position, body in rows)
    cursor = str(page[-1].position) if len(page) < len(found) else None
    items = b",".join(bodies[trial.position] for trial in page)
    return b'{"items":[%s],"next_cursor":%s}' % (items, dump_json(cursor))


def _planned(db: Connection, run: Record, query: ResultQuery) -> list[_Trial]:
    wanted = select(*trials.c[_Trial._fields]).where(
        trials.c.run_pk == run.pk,
        trials.c.outcome.in_(set(query.outcomes)) if query.outcomes else trials.c.outcome.is_not(None),
    )
    if query.after is not None:
        wanted = wanted.where(trials.c.position > query.after)
    if query.case_id is not None:
        wanted = wanted.where(trials.c.case_id == query.case_id)
    return [_Trial(*row) for row in db.execute(wanted.order_by(trials.c.position).limit(query.limit + 1))]


def _never_planned(db: Connection, run: Record, query: ResultQuery) -> list[_Trial]:
    """A run that ended before it sent a plan has the submitted trials, all unscored."""
    if run.ended_at is None or (query.outcomes and "unscored" not in query.outcomes):
        return []
    case_ids = db.execute(select(specs.c.case_ids).where(specs.c.pk == run.spec_pk)).scalar_one()
    first = 0 if query.after is None else query.after + 1
    submitted = (
        _Trial(position, case_ids[position // run.repeats], position % run.repeats)
        for position in range(first, run.case_count * run.repeats)
    )
    return list(islice((trial for trial in submitted if query.case_id in (None, trial.case_id)), query.limit + 1))


def stored_body(db: Connection, run_pk: int, position: int) -> str | None:
    """The JSON of one trial's result."""
    body: str | None = db.scalar(
        select(results.c.body).where(results.c.run_pk == run_pk, results.c.position == position)
    )
    return body


def why_no_result(run: Record, started_attempt: int | None) -> str:
    error = {
        "completed": "The runner completed the run without a result for this trial.",
        "cancelled": "The run was cancelled before this trial had a result.",
        "failed": f"The run failed before this trial had a result: {clip(run.error or '', 200)}",
    }[run.status]
    if started_attempt is not None:
        error += " The trial had started, so its side effects may have happened."
    return error


def _without_result(run: Record, trial: _Trial) -> bytes:
    error = why_no_result(run, trial.started_attempt)
    return dump_json(TrialResult(case_id=trial.case_id, repeat=trial.repeat, outcome="unscored", error=error))
