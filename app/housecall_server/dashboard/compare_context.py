"""What the pages of a run, a session and a suite say about comparisons and reviews."""

from typing import Any

from sqlalchemy import Connection, func, select

from housecall.wording import comparisons as phrases
from housecall.wording import runs as wording
from housecall_server.comparisons.queries import leaderboards
from housecall_server.dashboard.suite_queries import target_of
from housecall_server.db.database import Record
from housecall_server.db.tables import baselines, runs
from housecall_server.reviews.store import agreement_in

_MAIN_BRANCHES = ("main", "master")


def run_context(db: Connection, run: Record) -> dict[str, Any]:
    """The values of run_context.html. A baseline that is a saved report has a `name` and no `id`."""
    chosen = select(baselines.c.name, runs.c.id).outerjoin_from(baselines, runs, runs.c.pk == baselines.c.base_pk)
    baseline = db.execute(chosen.where(baselines.c.run_pk == run.pk)).first()
    return {"baseline": baseline, "agreement": agreement_in(db, run.pk), "phrases": phrases, "wording": wording}


def session_context(db: Connection, team_id: str, session_id: str) -> dict[str, Any]:
    """The values of leaderboards.html."""
    return {"boards": leaderboards(db, team_id, session_id), "phrases": phrases}


def main_baselines(db: Connection, team_id: str, suite: str) -> set[str]:
    """The ids of the runs that the main branch's name now stands for as a baseline, one for each target."""
    newest = (
        select(func.max(runs.c.pk))
        .where(runs.c.team_id == team_id, runs.c.suite == suite, runs.c.branch.in_(_MAIN_BRANCHES))
        .where(runs.c.status == "completed", ~runs.c.filtered)
        .group_by(*runs.c["branch", "run", "target"])
    )
    rows = db.execute(select(*runs.c["id", "branch", "run", "target"]).where(runs.c.pk.in_(newest)).order_by(runs.c.pk))
    current = {(row.branch, target_of(row.run, row.target)): row for row in rows}
    return {row.id for row in current.values()}
