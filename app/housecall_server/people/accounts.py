"""Making and finding accounts."""

import time

from sqlalchemy import Connection, delete, insert, select
from sqlalchemy.exc import IntegrityError

from housecall.protocol.results.runs import Page
from housecall.protocol.wire.people import Me, Role, User
from housecall_server.auth import keyring, tokens
from housecall_server.auth.keys import Caller
from housecall_server.db.database import Record
from housecall_server.db.listing import oldest_first
from housecall_server.db.people_tables import one_time_links, users
from housecall_server.db.tables import teams
from housecall_server.errors import Conflict, NotFound

ACTIVE = users.c.deactivated_at.is_(None)


class EmailTaken(Conflict):
    def __init__(self, email: str) -> None:
        super().__init__(f"{email} already has an account on this server. Reset its password, or use another email.")


def create_user(db: Connection, team_id: str, email: str, name: str, role: Role, password_hash: str | None) -> str:
    """The new account's id. `email` is in its normal spelling."""
    user_id = tokens.new_id()
    row = {"team_id": team_id, "email": email, "name": name, "role": role, "password_hash": password_hash}
    try:
        db.execute(insert(users).values(id=user_id, created_at=time.time(), **row))
    except IntegrityError:
        raise EmailTaken(email) from None
    link = one_time_links.c
    db.execute(
        delete(one_time_links).where((link.purpose == "setup") | ((link.team_id == team_id) & (link.email == email)))
    )
    return user_id


def anybody_exists(db: Connection, team_id: str | None = None) -> bool:
    """On the server, or in one team."""
    query = select(users.c.id).limit(1)
    return db.scalar(query.where(users.c.team_id == team_id) if team_id else query) is not None


def find_by_email(db: Connection, email: str) -> Record | None:
    return db.execute(select(users).where(users.c.email == email, ACTIVE)).first()


def find_user(db: Connection, team_id: str, user_id: str) -> Record:
    user = db.execute(select(users).where(users.c.team_id == team_id, users.c.id == user_id)).first()
    if user is None:
        raise NotFound("Nobody in this team has this id. List them with: housecall admin users")
    return user


def show_user(db: Connection, team_id: str, user_id: str) -> User:
    return User.model_validate(find_user(db, team_id, user_id)._asdict())


def list_users(db: Connection, team_id: str, cursor: str | None, limit: int) -> Page[User]:
    rows, next_cursor = oldest_first(db, select(users).where(users.c.team_id == team_id), users, cursor, limit)
    return Page[User](items=[User.model_validate(row._asdict()) for row in rows], next_cursor=next_cursor)


def team_name(db: Connection, team_id: str) -> str:
    name: str = db.execute(select(teams.c.name).where(teams.c.id == team_id)).scalar_one()
    return name


def describe(db: Connection, caller: Caller) -> Me:
    return Me(
        team=team_name(db, caller.team_id),
        name=caller.name,
        role=caller.role,
        user=show_user(db, caller.team_id, caller.user_id) if caller.user_id else None,
        key=keyring.show_key(db, caller, caller.key_id) if caller.key_id else None,
    )


def as_caller(user: Record) -> Caller:
    return Caller(user.team_id, user.role, user.id, None, user.email)
