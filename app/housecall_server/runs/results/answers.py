"""Answers that wait for a grade. They survive a lost lease, a cancel and a deadline, and a retry inherits them."""

from collections.abc import Iterator, Mapping

from sqlalchemy import ColumnElement, Connection, delete, exists, insert, select

from housecall.protocol.results.trials import TrialResult
from housecall_server.core.db.database import chunks
from housecall_server.core.tables.runs import answers, trials
from housecall_server.runs.results.reading import ResultQuery, bodies_page
from housecall_server.runs.rows import find_run

# How many answers are in memory at once. One may be megabytes.
_AT_ONCE = 100


def _ungraded(run_pk: int) -> ColumnElement[bool]:
    """Match answers whose trial has no result. Graded ones stay until the run ends, to save a statement per batch."""
    own = (trials.c.run_pk == run_pk) & (trials.c.position == answers.c.position)
    return (answers.c.run_pk == run_pk) & exists().where(own, trials.c.outcome.is_(None))


def keep_answers(db: Connection, run_pk: int, bodies: Mapping[int, bytes]) -> None:
    """Store answers by position, replacing earlier ones. The run is locked or new."""
    for positions in chunks(list(bodies)):
        db.execute(delete(answers).where(answers.c.run_pk == run_pk, answers.c.position.in_(positions)))
        rows = [{"position": at, "size": len(bodies[at]), "body": bodies[at].decode()} for at in positions]
        db.execute(insert(answers).values(run_pk=run_pk), rows)


def has_answers(db: Connection, run_pk: int) -> bool:
    return db.scalar(select(answers.c.position).where(_ungraded(run_pk)).limit(1)) is not None


def answers_page(db: Connection, team_id: str, run_id: str, query: ResultQuery) -> bytes:
    return bodies_page(db, answers, query, _ungraded(find_run(db, team_id, run_id).pk))


def take_answers(db: Connection, run_pk: int) -> Iterator[dict[int, TrialResult]]:
    """Yield the ungraded answers by position, in batches, and then delete all of the run's answers."""
    for positions in chunks(db.scalars(select(answers.c.position).where(_ungraded(run_pk))).all(), _AT_ONCE):
        rows = db.execute(select(answers).where(answers.c.run_pk == run_pk, answers.c.position.in_(positions)))
        yield {row.position: TrialResult.model_validate_json(row.body) for row in rows}
    db.execute(delete(answers).where(answers.c.run_pk == run_pk))
