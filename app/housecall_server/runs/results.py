"""Store a batch of results, in a fixed number of statements. This is the server's hot path."""

import sys
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, bindparam, insert, select, update

from housecall.protocol.results import TrialResult
from housecall.protocol.text import dump_json, json_excess
from housecall_server.artifacts.run_files import require_files
from housecall_server.db.database import Record, chunks
from housecall_server.db.preview_tables import previews
from housecall_server.db.tables import results, runs, trials
from housecall_server.errors import Invalid
from housecall_server.leases.lease import Lease, renew
from housecall_server.runs.events import append_event
from housecall_server.runs.plan import NotPlanned
from housecall_server.runs.previews import preview_of
from housecall_server.runs.summaries import RunningTally, case_tallies

_PLANNED = select(*trials.c["case_id", "repeat", "position", "outcome", "case_hash"]).where(
    trials.c.run_pk == bindparam("run"),
    trials.c.case_id.in_(bindparam("case_ids", expanding=True)),
    trials.c.repeat.between(bindparam("first"), bindparam("last")),
)
_FILL = update(trials).where(trials.c.run_pk == bindparam("run"), trials.c.position == bindparam("at"))
_UPDATE_RUN = update(runs).where(runs.c.pk == bindparam("run_pk"))
_RESULTS_PER_EVENT = 200


def store_results(db: Connection, lease: Lease, batch: Sequence[TrialResult]) -> int:
    """Give how many were new. The run's lock keeps any other batch out, so the first stored for a trial wins."""
    run = renew(db, lease)
    new = _unstored(db, run, batch)
    require_files(db, run.pk, new.values())
    for result in new.values():
        result.attempt, result.carried_from = run.attempt, None
        if result.skipped:
            result.skipped = result.outcome == "unscored" and not result.cached
    if new:
        fill_trials(db, run, new, attempt_results=run.attempt_results + len(new), fruitless_attempts=0)
    return len(new)


def fill_trials(db: Connection, run: Record, new: Mapping[int, TrialResult], **counters: int) -> None:
    """Give trials of the locked run their results, by position. `counters` are further columns of the run to set."""
    tally = RunningTally.of(run)
    earlier = case_tallies(db, run.pk, list({result.case_id for result in new.values()})) if run.repeats > 1 else {}
    tally.add(new.values(), earlier)

    filled, bodies = [], []
    for position, result in new.items():
        body = _serialize(result)
        outcome = {"outcome": result.outcome, "score": result.score, "attempt": run.attempt, "size": len(body)}
        calls = sum(len(exchange.tool_calls) for exchange in result.transcript)
        effort = {"seconds": result.seconds, "turns": len(result.transcript), "tool_calls": calls}
        mark = "skipped" if result.skipped else "cached" if result.cached else None
        filled.append({"run": run.pk, "at": position, "mark": mark, **effort, **outcome})
        bodies.append({"run_pk": run.pk, "position": position, "body": body.decode()})
    db.execute(_FILL, filled)
    db.execute(insert(results), bodies)
    db.execute(insert(previews), [{"run_pk": run.pk, "position": at, **preview_of(each)} for at, each in new.items()])

    outcomes = [{"case_id": each.case_id, "repeat": each.repeat, "outcome": each.outcome} for each in new.values()]
    event_id = run.last_event
    for start in range(0, len(outcomes), _RESULTS_PER_EVENT):
        event = {"results": outcomes[start : start + _RESULTS_PER_EVENT]}
        event_id = append_event(db, run, "results", event, after=event_id)
    if any(each.workspace and not each.workspace.confined for each in new.values()):
        counters["confined"] = False
    db.execute(_UPDATE_RUN, {"run_pk": run.pk, "tally": tally.dump(), "last_event": event_id, **counters})


def _unstored(db: Connection, run: Record, batch: Sequence[TrialResult]) -> dict[int, TrialResult]:
    """The results whose trials have none yet, by position."""
    new: dict[int, TrialResult] = {}
    for part in chunks(batch):
        repeats = [result.repeat for result in part]
        case_ids = list({result.case_id for result in part})
        rows = db.execute(_PLANNED, {"run": run.pk, "case_ids": case_ids, "first": min(repeats), "last": max(repeats)})
        planned = {(case_id, repeat): rest for case_id, repeat, *rest in rows}
        for result in part:
            if result.key not in planned:
                raise NotPlanned(run, result)
            position, outcome, result.case_hash = planned[result.key]
            if outcome is None:
                new.setdefault(position, result)
    return new


def _serialize(result: TrialResult) -> bytes:
    # The one field that its schema does not bound. Too deep, it could be neither written nor read back.
    if result.history and (excess := json_excess(result.history, sys.maxsize)):
        raise Invalid(f'The history of case "{result.case_id}" is past a limit: it has {excess}. Nothing was stored.')
    return dump_json(result)
