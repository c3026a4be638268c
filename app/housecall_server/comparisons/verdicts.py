"""What a run's stored trials come to: its verdict, and until then the tries that would confirm a regression."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection, select

from housecall.protocol.results.comparison import WITHOUT_SKILL, BaselineComparison, CaseRecord, Unmatched
from housecall.protocol.results.runs import Status
from housecall.protocol.results.trials import GateVerdict, Outcome, Summary
from housecall.protocol.suite.spec import Gate
from housecall.stats.comparison import ComparedRun, Tries, against_baseline, next_tries
from housecall.stats.gate import decide
from housecall_server.comparisons.queries import cases_of, side_of
from housecall_server.db.database import Record, chunks
from housecall_server.db.tables import baselines, confirmations, runs, trials
from housecall_server.runs.lookup import find_run
from housecall_server.runs.summaries import final_summaries

# Of each list of cases. Every listing of runs carries them; `compare` gives them all.
_CASES_KEPT = 100
# The runs before a branch's baseline that show how steady a case is.
_HISTORY_RUNS = 9


class Ending(NamedTuple):
    """Each is a column of the run."""

    summary: Summary
    verdict: GateVerdict
    baseline: BaselineComparison | None


def ending_of(db: Connection, run: Record, status: Status) -> Ending:
    summary, counted = final_summaries(db, run)
    baseline = _compared(db, run, _tries_of(db, run)) if status == "completed" else None
    gated_on = None if run.run == WITHOUT_SKILL else baseline  # a control is a measure, and cannot regress
    verdict = decide(_gate_of(run, summary), status, summary, gated_on, counted)
    return Ending(summary, verdict, baseline and _shortened(baseline))


def confirms(db: Connection, run: Record) -> bool:
    """Whether the run's regressions are to be tried again."""
    has_baseline = db.scalar(select(baselines.c.run_pk).where(baselines.c.run_pk == run.pk)) is not None
    return has_baseline and run.run != WITHOUT_SKILL


def tries_wanted(db: Connection, team_id: str, run_id: str) -> list[tuple[str, int]]:
    run = find_run(db, team_id, run_id)
    tries = _tries_of(db, run)
    baseline = _compared(db, run, tries) if confirms(db, run) else None
    if not (baseline and baseline.unconfirmed):
        return []
    summary, counted = final_summaries(db, run)
    return next_tries(_gate_of(run, summary), summary, counted, baseline, tries, run.repeats)


def _gate_of(run: Record, summary: Summary) -> Gate:
    """A run of part of its suite need not have every tag that has a floor."""
    gate = Gate.model_validate(run.gate)
    floors = {tag: floor for tag, floor in gate.tags.items() if tag in summary.tags or not run.filtered}
    return gate.model_copy(update={"tags": floors})


def _tries_of(db: Connection, run: Record) -> Tries:
    tries: dict[str, dict[int, Outcome]] = defaultdict(dict)
    stored = select(*confirmations.c["case_id", "repeat", "outcome"]).where(confirmations.c.run_pk == run.pk)
    for case_id, repeat, outcome in db.execute(stored):
        tries[case_id][repeat] = outcome
    return tries


def _compared(db: Connection, run: Record, tries: Tries) -> BaselineComparison | None:
    """None if the run has no baseline."""
    chosen = db.execute(select(baselines).where(baselines.c.run_pk == run.pk)).first()
    if chosen is None:
        return None
    base = db.execute(select(runs).where(runs.c.pk == chosen.base_pk)).first()
    side = side_of(db, base) if base else ComparedRun("", (CaseRecord(*case) for case in chosen.cases), chosen.judge)
    history = partial(_history, db, base)
    compared = against_baseline(side._replace(name=chosen.name), side_of(db, run), history, tries, run.repeats)
    return compared.model_copy(update={"removed": 0}) if run.filtered else compared


def _history(db: Connection, base: Record | None, case_ids: Sequence[str]) -> list[CaseRecord]:
    """A retry and the cache copy results, which would count twice."""
    if not (case_ids and base and base.branch):
        return []
    alike = [runs.c[name] == getattr(base, name) for name in ("team_id", "suite", "run", "target", "branch")]
    earlier = select(runs.c.pk).where(*alike, runs.c.pk < base.pk, runs.c.status == "completed")
    recent = earlier.where(runs.c.parent_run_id.is_(None)).order_by(runs.c.pk.desc()).limit(_HISTORY_RUNS)
    return [
        record
        for run_pk in db.scalars(recent).all()
        for ids in chunks(case_ids)
        for record in cases_of(db, run_pk, trials.c.case_id.in_(ids), trials.c.mark.is_(None))
        if record.errors < record.scored
    ]


def _shortened(whole: BaselineComparison) -> BaselineComparison:
    names = ("regressed", "improved", "broken", "flaky", "unconfirmed")
    lists = {name: getattr(whole, name)[:_CASES_KEPT] for name in names}
    lists["unmatched"] = Unmatched(**{name: ids[:_CASES_KEPT] for name, ids in whole.unmatched})
    lists["new_cases"] = whole.new_cases.model_copy(update={"not_passed": whole.new_cases.not_passed[:_CASES_KEPT]})
    return whole.model_copy(update=lists)
