"""Choose a run's baseline when the run is queued, so that a missing one is reported before anything is spent."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, insert, literal, or_, select

from housecall.protocol.results.comparison import WITHOUT_SKILL, ComparisonOptions, SavedBaseline, Source
from housecall.protocol.suite.spec import DEFAULT_RUN_NAME
from housecall_server.core.db.database import Record
from housecall_server.core.errors import Invalid
from housecall_server.core.tables.runs import baselines, runs, session_terms
from housecall_server.runs.generations import inherit_generations
from housecall_server.runs.rows import find_run, update_run

_SHORTEST_ID_PREFIX = 6
_RUNS_OF_ONE_COMMIT = 100


def save_comparison_options(db: Connection, session_id: str, options: ComparisonOptions) -> None:
    """Store a session's baseline and Git state, and apply them. A repeated request changes nothing."""
    given = options.model_dump(mode="json", include=set(ComparisonOptions.model_fields), exclude_defaults=True)
    if given and not db.scalar(select(session_terms.c.session_id).where(session_terms.c.session_id == session_id)):
        db.execute(insert(session_terms).values(session_id=session_id, terms=given))
        apply_comparison_options(db, session_id)


def apply_comparison_options(db: Connection, session_id: str) -> None:
    """Apply the stored options to the session's runs, if any. Raises Invalid if a run has no matching baseline."""
    stored = db.scalar(select(session_terms.c.terms).where(session_terms.c.session_id == session_id))
    if stored is None:
        return
    options = ComparisonOptions.model_validate(stored)
    queued = db.execute(select(runs).where(runs.c.session_id == session_id)).all()
    source = options.source or Source()
    for run in queued:
        changes = {
            "source": options.source,
            "branch": None if source.dirty else source.branch,
            "filtered": options.filtered,
        }
        if options.rescores:
            # A rescore reuses its parent's answers, so it also has its parent's Git state.
            parent = find_run(db, run.team_id, options.rescores, keep=True)
            changes |= {"source": parent.source, "branch": None, "parent_run_id": parent.id, "rescored": True}
            inherit_generations(db, parent.pk, run.pk)
        update_run(db, run.pk, **changes)
        if isinstance(options.baseline, SavedBaseline):
            db.execute(insert(baselines).values(run_pk=run.pk, **_saved(options.baseline, run, len(queued))))
        elif options.baseline:
            chosen = _stored(db, options.baseline, run, len(queued), source.commit)
            db.execute(insert(baselines).values(run_pk=run.pk, **chosen))


def _counterpart(run: Record, others: Sequence[Any], alone: bool) -> Any:
    """Find the run with the same suite and target. If each side has only one run, use that."""
    of_suite = [other for other in others if other.suite == run.suite]
    named = [other for other in of_suite if other.run == run.run != DEFAULT_RUN_NAME]
    found = named or [other for other in of_suite if other.target == run.target]
    if not found and run.run == DEFAULT_RUN_NAME:
        found = [other for other in of_suite if other.run == DEFAULT_RUN_NAME]
    return found[0] if found else others[0] if alone and len(others) == 1 else None


def _saved(saved: SavedBaseline, run: Record, queued: int) -> dict[str, Any]:
    if (base := _counterpart(run, saved.runs, queued == 1)) is None:
        raise Invalid(f"The baseline {saved.name} has no completed run of {_title(run)}. Save a report that has.")
    return {"name": saved.name, "judge": base.judge, "cases": base.cases}


def _stored(db: Connection, reference: str, run: Record, queued: int, commit: str | None) -> dict[str, Any]:
    others = select(runs).where(runs.c.team_id == run.team_id, runs.c.pk != run.pk).order_by(runs.c.pk.desc())
    same_target = [runs.c.target == run.target]
    if run.run != DEFAULT_RUN_NAME:
        same_target.append(runs.c.run == run.run)
    if run.needs_offered_target and run.target_name is None and not run.claimed:
        # The target is unknown until a runner takes the run, so also match other runs that left it open.
        same_target.append(runs.c.needs_offered_target & runs.c.target_name.is_(None) & ~runs.c.claimed)
    # A run with a skill is never compared with the control run that lacked it.
    others_alike = others.where((runs.c.run == WITHOUT_SKILL) == literal(run.run == WITHOUT_SKILL))
    on_branch = others_alike.where(runs.c.branch == reference, runs.c.suite == run.suite, or_(*same_target))
    whole = on_branch.where(runs.c.status == "completed", ~runs.c.filtered)
    recent = db.execute(whole.limit(_RUNS_OF_ONE_COMMIT)).all()
    if base := next((other for other in recent if not _failed_its_baseline(other, commit)), None):
        # That session may have run one target under two names. Prefer the run with the same name.
        namesakes = whole.where(runs.c.session_id == base.session_id, runs.c.run == run.run)
        base = db.execute(namesakes.limit(1)).first() or base
        return {"name": f"{reference} ({base.id})", "base_pk": find_run(db, run.team_id, base.id, keep=True).pk}
    by_id = others.where(runs.c.id.startswith(reference, autoescape=True)).limit(2)
    named = db.execute(by_id).all() if len(reference) >= _SHORTEST_ID_PREFIX else []
    if len(named) != 1:
        raise Invalid(
            f'The baseline "{reference}" is no run, and no branch with a completed run of {_title(run)}. '
            "Run the whole suite on that branch first, without uncommitted changes. Or name a saved JSON report, or "
            f"{_SHORTEST_ID_PREFIX} or more characters of a run's id."
        )
    base = named[0]
    if queued > 1:
        base = _counterpart(run, db.execute(others.where(runs.c.session_id == base.session_id)).all(), False)
    if base is None or base.status != "completed":
        raise Invalid(f"The baseline {named[0].id} has no completed run of {_title(run)}. Choose another.")
    return {"name": base.id, "base_pk": find_run(db, run.team_id, base.id, keep=True).pk}


def _failed_its_baseline(run: Record, commit: str | None) -> bool:
    """Whether this run of the commit failed against its baseline. As a baseline, it would let a rerun pass."""
    return bool(commit and run.source.get("commit") == commit and run.baseline and not run.verdict["passed"])


def _title(run: Record) -> str:
    return f"{run.suite} on {run.target}"


def inherit_baseline(db: Connection, parent_pk: int, run_pk: int) -> None:
    # Wait for any deletion of the baseline, so that the next statement sees the copy that it leaves.
    base_pk = select(baselines.c.base_pk).where(baselines.c.run_pk == parent_pk).scalar_subquery()
    db.execute(select(runs.c.pk).where(runs.c.pk == base_pk).with_for_update(read=True, key_share=True))
    kept = baselines.c["name", "base_pk", "judge", "cases"]
    copy = select(literal(run_pk), *kept).where(baselines.c.run_pk == parent_pk)
    db.execute(insert(baselines).from_select([baselines.c.run_pk, *kept], copy))
