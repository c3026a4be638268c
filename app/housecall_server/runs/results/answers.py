"""Answers that wait for their grade. They outlive a lost lease, a cancel and a deadline, and pass on to a retry."""

from collections.abc import Iterator, Mapping

from sqlalchemy import ColumnElement, Connection, delete, exists, insert, select

from housecall.protocol.results.trials import TrialResult
from housecall_server.core.db.database import chunks
from housecall_server.core.tables.runs import answers, trials
from housecall_server.runs.results.reading import ResultQuery, bodies_page
from housecall_server.runs.rows import find_run

# In memory at once. One may be megabytes.
_AT_ONCE = 100


def _ungraded(run_pk: int) -> ColumnElement[bool]:
    """An answer stays until the run ends, which spares every batch of results a statement."""
    own = (trials.c.run_pk == run_pk) & (trials.c.position == answers.c.position)
    return (answers.c.run_pk == run_pk) & exists().where(own, trials.c.outcome.is_(None))


def keep_answers(db: Connection, run_pk: int, bodies: Mapping[int, bytes]) -> None:
    """The run is locked or new. Each is by its position, and replaces any earlier one."""
    for positions in chunks(list(bodies)):
        db.execute(delete(answers).where(answers.c.run_pk == run_pk, answers.c.position.in_(positions)))
        rows = [{"position": at, "size": len(bodies[at]), "body": bodies[at].decode()} for at in positions]
        db.execute(insert(answers).values(run_pk=run_pk), rows)


def has_answers(db: Connection, run_pk: int) -> bool:
    return db.scalar(select(answers.c.position).where(_ungraded(run_pk)).limit(1)) is not None


def answers_page(db: Connection, team_id: str, run_id: str, query: ResultQuery) -> bytes:
    return bodies_page(db, answers, query, _ungraded(find_run(db, team_id, run_id).pk))


def take_answers(db: Connection, run_pk: int) -> Iterator[dict[int, TrialResult]]:
    """Those without a result, by position, a few at a time. After the last, the run has no answers left."""
    for positions in chunks(db.scalars(select(answers.c.position).where(_ungraded(run_pk))).all(), _AT_ONCE):
        rows = db.execute(select(answers).where(answers.c.run_pk == run_pk, answers.c.position.in_(positions)))
        yield {row.position: TrialResult.model_validate_json(row.body) for row in rows}
    db.execute(delete(answers).where(answers.c.run_pk == run_pk))
