"""One page of a run's finished trials, read by index from their previews, whatever the size of the run."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, func, select

from housecall_server.db.database import Record
from housecall_server.db.preview_tables import previews
from housecall_server.db.tables import trials
from housecall_server.runs.previews import Facet, searchable

ROWS_PER_PAGE = 50

_ROWS = select(
    *trials.c["position", "case_id", "repeat", "outcome", "started_attempt", "seconds", "mark", "xfail"],
    *previews.c["input", "output", "reason"],
).outerjoin(previews, (previews.c.run_pk == trials.c.run_pk) & (previews.c.position == trials.c.position))


class RowSearch(NamedTuple):
    """`after` pages forward in plan order, and `before` backward from the latest trial."""

    outcome: str | None = None
    text: str = ""
    facet: Facet | None = None
    after: int | None = None
    before: int | None = None


class Rows(NamedTuple):
    """`onward` holds the query of the next page, if there is one."""

    trials: list[Record]
    latest_first: bool
    onward: dict[str, str]


def page_of_rows(db: Connection, run: Record, wanted: RowSearch) -> Rows:
    """An unfinished run shows its latest trials first, so that they arrive in sight."""
    latest_first = wanted.before is not None or (run.ended_at is None and wanted.after is None)
    query = _matching(_ROWS.where(trials.c.run_pk == run.pk), wanted)
    # The one upper bound, which spares a walk over the trials that are still to come.
    end = run.case_count * run.repeats
    if run.ended_at is None:
        latest = select(previews.c.position).where(previews.c.run_pk == run.pk).order_by(previews.c.position.desc())
        end = db.scalar(latest.limit(1)) or 0
    query = query.where(trials.c.position <= (end if wanted.before is None else min(end, wanted.before - 1)))
    if wanted.after is not None:
        query = query.where(trials.c.position > wanted.after)
    order = trials.c.position.desc() if latest_first else trials.c.position.asc()
    found = list(db.execute(query.order_by(order).limit(ROWS_PER_PAGE + 1)))
    page = found[:ROWS_PER_PAGE]
    onward = {"before" if latest_first else "after": str(page[-1].position)} if len(found) > len(page) else {}
    return Rows(page, latest_first, onward)


def _matching(query: Select[*tuple[Any, ...]], wanted: RowSearch) -> Select[*tuple[Any, ...]]:
    # Not "IS NOT NULL", which tempts SQLite to use the index by outcome, and then to sort the whole run.
    finished = func.coalesce(trials.c.outcome, "") != ""
    query = query.where(trials.c.outcome == wanted.outcome if wanted.outcome else finished)
    if wanted.text:
        words = func.coalesce(previews.c.words, func.lower(trials.c.case_id))
        query = query.where(words.contains(searchable(wanted.text), autoescape=True))
    if wanted.facet:
        # Unlike LIKE, this minds case on both databases.
        query = query.where(func.replace(previews.c.facets, wanted.facet.stored(), "") != previews.c.facets)
    return query
