"""A person's sign-ins: one for each browser, known by the hash of its cookie."""

import time

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from housecall_server.auth import tokens
from housecall_server.auth.keys import Caller
from housecall_server.db.database import announce
from housecall_server.db.people_tables import sign_ins, users
from housecall_server.signals import ACCESS


def start(db: Connection, user_id: str, seconds: float) -> str:
    """The cookie's value."""
    token, now = tokens.new_token(tokens.SIGN_IN), time.time()
    db.execute(update(users).where(users.c.id == user_id).values(last_sign_in_at=now))
    db.execute(delete(sign_ins).where(sign_ins.c.user_id == user_id, sign_ins.c.expires_at <= now))
    row = {"id": tokens.new_id(), "user_id": user_id, "token_hash": tokens.digest(token), "expires_at": now + seconds}
    db.execute(insert(sign_ins), row)
    return token


def find_by_token(db: Connection, token: str) -> Caller | None:
    return _find(db, sign_ins.c.token_hash == tokens.digest(token))


def find_by_id(db: Connection, sign_in_id: str) -> Caller | None:
    return _find(db, sign_ins.c.id == sign_in_id)


def _find(db: Connection, which: ColumnElement[bool]) -> Caller | None:
    row = db.execute(
        select(sign_ins.c.id, sign_ins.c.user_id, users.c.team_id, users.c.role, users.c.email)
        .join_from(sign_ins, users)
        .where(which, sign_ins.c.expires_at > time.time(), users.c.deactivated_at.is_(None))
    ).first()
    return Caller(row.team_id, row.role, row.user_id, None, row.email, row.id) if row else None


def end(db: Connection, token: str) -> None:
    db.execute(delete(sign_ins).where(sign_ins.c.token_hash == tokens.digest(token)))
    announce(db, ACCESS)


def end_all(db: Connection, user_id: str) -> None:
    db.execute(delete(sign_ins).where(sign_ins.c.user_id == user_id))
    announce(db, ACCESS)
