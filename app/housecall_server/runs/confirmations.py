"""The stored tries that confirm a regression, in the order in which they arrived."""

from collections.abc import Sequence
from itertools import accumulate

from sqlalchemy import Connection, func, insert, select

from housecall.protocol.results import TrialKey, TrialResult
from housecall.protocol.text import dump_json
from housecall_server.db.database import Record
from housecall_server.db.tables import confirmations
from housecall_server.runs.lookup import find_run
from housecall_server.runs.pages import ResultQuery


def has_confirmation(db: Connection, run_pk: int, key: TrialKey) -> bool:
    return confirmation_body(db, run_pk, key.case_id, key.repeat) is not None


def confirmation_body(db: Connection, run_pk: int, case_id: str, repeat: int) -> str | None:
    own = confirmations.c.run_pk == run_pk, confirmations.c.case_id == case_id, confirmations.c.repeat == repeat
    body: str | None = db.scalar(select(confirmations.c.body).where(*own))
    return body


def confirmations_of(db: Connection, run_pk: int, case_id: str) -> Sequence[Record]:
    """The `repeat` and `outcome` of each."""
    own = confirmations.c.run_pk == run_pk, confirmations.c.case_id == case_id
    return db.execute(select(*confirmations.c["repeat", "outcome"]).where(*own).order_by(confirmations.c.repeat)).all()


def add_confirmations(db: Connection, run_pk: int, tries: Sequence[tuple[TrialResult, bytes]]) -> None:
    """The run is locked or new. Each try comes with its JSON."""
    stored = db.execute(select(func.count()).where(confirmations.c.run_pk == run_pk)).scalar_one()
    rows = [
        {"position": position, "size": len(body), "body": body.decode(), "run_pk": run_pk}
        | result.model_dump(include={"case_id", "repeat", "outcome"})
        for position, (result, body) in enumerate(tries, stored)
    ]
    db.execute(insert(confirmations), rows)


def confirmations_page(db: Connection, team_id: str, run_id: str, query: ResultQuery) -> bytes:
    """A Page[TrialResult]. It holds at least one try, however large, if any is left."""
    wanted = [confirmations.c.run_pk == find_run(db, team_id, run_id).pk]
    wanted += [] if query.after is None else [confirmations.c.position > query.after]
    wanted += [] if query.case_id is None else [confirmations.c.case_id == query.case_id]
    in_order = select(*confirmations.c["position", "size"]).where(*wanted).order_by(confirmations.c.position)
    found = db.execute(in_order.limit(query.limit + 1)).all()
    fitting = max(1, sum(size <= query.max_bytes for size in accumulate(row.size for row in found[: query.limit])))
    bodies = db.scalars(in_order.with_only_columns(confirmations.c.body).limit(fitting))
    cursor = str(found[fitting - 1].position) if fitting < len(found) else None
    return b'{"items":[%s],"next_cursor":%s}' % (",".join(bodies).encode(), dump_json(cursor))
