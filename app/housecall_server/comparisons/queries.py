"""Comparisons and leaderboards from stored trials. No result's body is read."""

from collections import Counter, defaultdict

from sqlalchemy import ColumnElement, Connection, case, func, select

from housecall.protocol.results.comparison import CaseRecord, Comparison, Leaderboard
from housecall.protocol.results.trials import Summary
from housecall.protocol.suite.spec import DEFAULT_RUN_NAME
from housecall.stats.comparison import ComparedRun, compare
from housecall.stats.leaderboard import LeaderboardEntry, rank
from housecall_server.db.database import Record
from housecall_server.db.tables import runs, trials
from housecall_server.errors import Conflict
from housecall_server.runs.lookup import find_run

_CASES = (
    select(
        trials.c.case_id,
        func.min(trials.c.case_hash),
        func.count(case((trials.c.outcome == "pass", 1))),
        func.count(case((trials.c.outcome.in_(["pass", "fail", "error"]), 1))),
        func.coalesce(func.sum(trials.c.score), 0.0),
        func.count(case((trials.c.outcome == "error", 1))),
        func.count(case((trials.c.xfail, 1))) > 0,
    )
    .group_by(trials.c.case_id)
    .order_by(func.min(trials.c.position))
)


def cases_of(db: Connection, run_pk: int, *conditions: ColumnElement[bool]) -> list[CaseRecord]:
    return list(map(CaseRecord._make, db.execute(_CASES.where(trials.c.run_pk == run_pk, *conditions))))


def side_of(db: Connection, run: Record) -> ComparedRun:
    unscored = select(trials.c.position).where(trials.c.run_pk == run.pk, trials.c.outcome == "unscored")
    cut_short = db.execute(unscored.where(trials.c.mark == "skipped").limit(1)).first() is not None
    return ComparedRun(run.id, cases_of(db, run.pk), run.judge, cut_short)


def compare_runs(db: Connection, team_id: str, base_id: str, new_id: str) -> Comparison:
    base, new = find_run(db, team_id, base_id), find_run(db, team_id, new_id)
    for run in (base, new):
        if run.ended_at is None:
            raise Conflict(f"Run {run.id} is still {run.status}. Compare it once it has ended.")
    comparison = compare(side_of(db, base), side_of(db, new))
    comparison.warnings += [f"Run {run.id} did not complete." for run in (base, new) if run.status != "completed"]
    if base.suite != new.suite:
        comparison.warnings.append(f"The runs are of different suites: {base.suite} and {new.suite}.")
    comparison.warnings += [f"Run {run.id}: {note}" for run in (base, new) for note in run.notes or ()]
    return comparison


def leaderboards(db: Connection, team_id: str, session_id: str) -> list[Leaderboard]:
    """One for each suite that the session ran on several targets."""
    by_suite: dict[str, list[Record]] = defaultdict(list)
    in_session = select(runs).where(runs.c.session_id == session_id, runs.c.team_id == team_id)
    for run in db.execute(in_session.order_by(runs.c.pk)):
        by_suite[run.suite].append(run)
    boards = []
    for suite, rivals in by_suite.items():
        names = _names(rivals)
        decided = [run for run in rivals if run.verdict and run.verdict["conclusive"]]
        if len(decided) > 1:
            entrants = [_entrant(db, run, names[run.id]) for run in decided]
            boards.append(rank(suite, entrants, [names[run.id] for run in rivals if run not in decided]))
    return boards


def _names(rivals: list[Record]) -> dict[str, str]:
    names = {run.id: run.target if run.run == DEFAULT_RUN_NAME else run.run for run in rivals}
    uses = Counter(names.values())
    return {run_id: name if uses[name] == 1 else f"{name} ({run_id})" for run_id, name in names.items()}


def _entrant(db: Connection, run: Record, name: str) -> LeaderboardEntry:
    timed = select(trials.c.seconds).where(trials.c.run_pk == run.pk, trials.c.seconds.is_not(None))
    summary = Summary.model_validate(run.summary)
    return LeaderboardEntry(run.id, name, summary, cases_of(db, run.pk), db.scalars(timed).all(), run.confined)
