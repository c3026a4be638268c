"""The world in which each of a run's trials began. It is stored once, and a result holds only its difference."""

from sqlalchemy import Connection, insert, literal, select

from housecall.protocol.text import dump_json
from housecall.protocol.wire.callbacks import WorldStart
from housecall_server.db.tables import worlds


def store_world(db: Connection, run_pk: int, world: WorldStart) -> None:
    """The first stays, since the results that are already stored differ from that one."""
    if not db.scalar(select(worlds.c.run_pk).where(worlds.c.run_pk == run_pk)):
        db.execute(insert(worlds).values(run_pk=run_pk, body=dump_json(world).decode()))


def inherit_world(db: Connection, parent_pk: int, run_pk: int) -> None:
    copy = select(literal(run_pk), worlds.c.body).where(worlds.c.run_pk == parent_pk)
    db.execute(insert(worlds).from_select(["run_pk", "body"], copy))


def world_of(db: Connection, run_pk: int) -> WorldStart | None:
    body = db.scalar(select(worlds.c.body).where(worlds.c.run_pk == run_pk))
    return WorldStart.model_validate_json(body) if body else None
