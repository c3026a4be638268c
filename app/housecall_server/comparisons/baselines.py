"""A run's baseline: chosen when the run is queued, so that a missing one costs nothing, and compared when it ends."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, insert, literal, or_, select

from housecall.protocol.comparison import WITHOUT_SKILL, CaseRecord, Comparison, SavedBaseline, Terms, Unmatched
from housecall.protocol.suite import DEFAULT_RUN_NAME
from housecall.stats.comparison import Side, compare
from housecall_server.comparisons.queries import side_of
from housecall_server.db.database import Record
from housecall_server.db.tables import baselines, runs, session_terms
from housecall_server.errors import Invalid
from housecall_server.generations.store import inherit
from housecall_server.runs.lookup import hold_run, update_run

# Of each list of ids. Every listing of runs carries them; `compare` gives them all.
_IDS_KEPT = 100
_SHORTEST_ID_PREFIX = 6

_OF_RUN = select(baselines).where(baselines.c.run_pk == bindparam("run"))


def agree_terms(db: Connection, session_id: str, terms: Terms) -> None:
    """Once for a session: a repeated request changes nothing."""
    given = terms.model_dump(mode="json", include=set(Terms.model_fields), exclude_defaults=True)
    if given and not db.scalar(select(session_terms.c.session_id).where(session_terms.c.session_id == session_id)):
        db.execute(insert(session_terms).values(session_id=session_id, terms=given))
        apply_terms(db, session_id)


def apply_terms(db: Connection, session_id: str) -> None:
    """To the session's runs, if it has any yet. Raises Invalid for a baseline that one of them lacks."""
    stored = db.scalar(select(session_terms.c.terms).where(session_terms.c.session_id == session_id))
    if stored is None:
        return
    terms = Terms.model_validate(stored)
    queued = db.execute(select(runs).where(runs.c.session_id == session_id)).all()
    for run in queued:
        changes = {"source": terms.source, "branch": terms.source and terms.source.branch, "filtered": terms.filtered}
        if terms.rescores:
            # The answers are the parent's, and so is the code that gave them.
            parent = hold_run(db, run.team_id, terms.rescores)
            changes |= {"source": parent.source, "branch": None, "parent_run_id": parent.id, "rescored": True}
            inherit(db, parent.pk, run.pk)
        update_run(db, run.pk, **changes)
        if isinstance(terms.baseline, SavedBaseline):
            db.execute(insert(baselines).values(run_pk=run.pk, **_saved(terms.baseline, run, len(queued))))
        elif terms.baseline:
            db.execute(insert(baselines).values(run_pk=run.pk, **_stored(db, terms.baseline, run, len(queued))))


def _counterpart(run: Record, others: Sequence[Any], alone: bool) -> Any:
    """The one of the same suite and target. Where there is one run on each side, the user has paired them."""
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


def _stored(db: Connection, reference: str, run: Record, queued: int) -> dict[str, Any]:
    others = select(runs).where(runs.c.team_id == run.team_id, runs.c.pk != run.pk).order_by(runs.c.pk.desc())
    same_target = [runs.c.target == run.target]
    if run.run != DEFAULT_RUN_NAME:
        same_target.append(runs.c.run == run.run)
    if run.needs_offered_target and run.target_name is None and not run.claimed:
        # Which target this is will be known only once a runner takes it. A claim has said which.
        same_target.append(runs.c.needs_offered_target & runs.c.target_name.is_(None) & ~runs.c.claimed)
    # A skill's baseline is never the run that lacked it.
    others_alike = others.where((runs.c.run == WITHOUT_SKILL) == literal(run.run == WITHOUT_SKILL))
    on_branch = others_alike.where(runs.c.branch == reference, runs.c.suite == run.suite, or_(*same_target))
    whole = on_branch.where(runs.c.status == "completed", ~runs.c.filtered)
    if base := db.execute(whole.limit(1)).first():
        # One target may have run twice in that session, under two names. The name tells which is meant.
        namesakes = whole.where(runs.c.session_id == base.session_id, runs.c.run == run.run)
        base = db.execute(namesakes.limit(1)).first() or base
        dirty = ", with uncommitted changes" if base.source.get("dirty") else ""
        return {"name": f"{reference} ({base.id}{dirty})", "base_pk": hold_run(db, run.team_id, base.id).pk}
    by_id = others.where(runs.c.id.startswith(reference, autoescape=True)).limit(2)
    named = db.execute(by_id).all() if len(reference) >= _SHORTEST_ID_PREFIX else []
    if len(named) != 1:
        raise Invalid(
            f'The baseline "{reference}" is no run, and no branch with a completed, unfiltered run of {_title(run)}. '
            f"Run the suite on that branch first, or name a saved JSON report, or {_SHORTEST_ID_PREFIX} or more "
            "characters of a run's id."
        )
    base = named[0]
    if queued > 1:
        base = _counterpart(run, db.execute(others.where(runs.c.session_id == base.session_id)).all(), False)
    if base is None or base.status != "completed":
        raise Invalid(f"The baseline {named[0].id} has no completed run of {_title(run)}. Choose another.")
    return {"name": base.id, "base_pk": hold_run(db, run.team_id, base.id).pk}


def _title(run: Record) -> str:
    return f"{run.suite} on {run.target}"


def inherit_baseline(db: Connection, parent_pk: int, run_pk: int) -> None:
    # Waits out a deletion of the baseline, so that the next statement sees the copy which that leaves.
    base_pk = select(baselines.c.base_pk).where(baselines.c.run_pk == parent_pk).scalar_subquery()
    db.execute(select(runs.c.pk).where(runs.c.pk == base_pk).with_for_update(read=True, key_share=True))
    kept = baselines.c["name", "base_pk", "judge", "cases"]
    copy = select(literal(run_pk), *kept).where(baselines.c.run_pk == parent_pk)
    db.execute(insert(baselines).from_select([baselines.c.run_pk, *kept], copy))


def against_baseline(db: Connection, run: Record) -> Comparison | None:
    """None if the run has no baseline."""
    chosen = db.execute(_OF_RUN, {"run": run.pk}).first()
    if chosen is None:
        return None
    if chosen.base_pk is None:
        base = Side(chosen.name, map(CaseRecord._make, chosen.cases), chosen.judge)
    else:
        base = side_of(db, db.execute(select(runs).where(runs.c.pk == chosen.base_pk)).one())._replace(name=chosen.name)
    whole = compare(base, side_of(db, run))
    unmatched = Unmatched(**{name: ids[:_IDS_KEPT] for name, ids in whole.unmatched})
    lists = {"regressed": whole.regressed[:_IDS_KEPT], "improved": whole.improved[:_IDS_KEPT], "unmatched": unmatched}
    return whole.model_copy(update=lists)
