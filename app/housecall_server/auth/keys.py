"""Teams and their API keys."""

import time
from typing import Literal, NamedTuple, get_args

from sqlalchemy import Connection, bindparam, insert, select

from housecall_server.auth import tokens
from housecall_server.db.tables import api_keys, teams

Role = Literal["admin", "member", "viewer"]
ROLES: tuple[str, ...] = get_args(Role)
LOCAL_TEAM = "local"

_BY_HASH = select(api_keys.c.team_id, api_keys.c.role).where(api_keys.c.token_hash == bindparam("hash"))


class Caller(NamedTuple):
    team_id: str
    role: Role


def ensure_team(db: Connection, name: str) -> str:
    """The id of the team with this name, which is made if it is new."""
    team_id: str | None = db.scalar(select(teams.c.id).where(teams.c.name == name))
    if team_id is None:
        team_id = tokens.new_id()
        db.execute(insert(teams).values(id=team_id, name=name, created_at=time.time()))
    return team_id


def create_key(db: Connection, team_id: str, role: str) -> str:
    key = tokens.new_token(tokens.API_KEY)
    db.execute(
        insert(api_keys).values(
            id=tokens.new_id(), team_id=team_id, token_hash=tokens.digest(key), role=role, created_at=time.time()
        )
    )
    return key


def find_caller(db: Connection, key: str) -> Caller | None:
    row = db.execute(_BY_HASH, {"hash": tokens.digest(key)}).first()
    return Caller(row.team_id, row.role) if row else None
