"""Changing a person's role, and ending their account. A team that has an admin always keeps one."""

import time
from collections.abc import Collection

from sqlalchemy import Connection, delete, select, update

from housecall.protocol.wire.people import Credential, Role, User
from housecall_server.audit.log import record
from housecall_server.auth import credentials, sign_ins, standing
from housecall_server.auth.keys import Caller
from housecall_server.db.database import Record, announce
from housecall_server.db.people_tables import one_time_links, users
from housecall_server.db.tables import api_keys
from housecall_server.db.teams import lock_team
from housecall_server.errors import Conflict, Forbidden
from housecall_server.people.accounts import ACTIVE, find_user, show_user
from housecall_server.settings import Settings
from housecall_server.signals import ACCESS, DISPATCH


def lock_as_admin(db: Connection, caller: Caller) -> None:
    """Take the team's lock. Whoever held it before may have demoted the caller."""
    lock_team(db, caller.team_id)
    if not standing.confirm(db, caller).is_at_least("admin"):
        raise Forbidden("Only an admin can do this. Ask an admin of the team.")


def find_active(db: Connection, team_id: str, user_id: str) -> Record:
    user = find_user(db, team_id, user_id)
    if user.deactivated_at is not None:
        raise Conflict(f"The account of {user.email} was deactivated, for good. Invite them to make a new one.")
    return user


def set_role(db: Connection, caller: Caller, user_id: str, role: Role) -> User:
    lock_as_admin(db, caller)
    user = find_active(db, caller.team_id, user_id)
    if role != user.role:
        _keep_an_admin(db, user)
        db.execute(update(users).where(users.c.id == user_id).values(role=role))
        # Only admins make links, and one that is kept back must not be a way to become an admin again.
        db.execute(delete(one_time_links).where(one_time_links.c.made_by_user_id == user_id))
        record(db, caller, "user.role", user.email, f"from {user.role} to {role}")
        announce(db, ACCESS, DISPATCH)
    return show_user(db, caller.team_id, user_id)


def list_credentials(db: Connection, team_id: str, user_id: str) -> list[Credential]:
    """The person's own keys and pairings, and then the keys of the team that they made."""
    user = find_user(db, team_id, user_id)
    return credentials.of_person(db, user) + credentials.team_keys_made_by(db, user)


def deactivate(db: Connection, caller: Caller, user_id: str, keep: Collection[str], settings: Settings) -> User:
    """Only keys of the team can be kept."""
    lock_as_admin(db, caller)
    user = find_user(db, caller.team_id, user_id)
    if user.deactivated_at is None:
        _keep_an_admin(db, user)
        credentials.end_unless_kept(db, caller, credentials.team_keys_made_by(db, user), keep, "deactivated", settings)
        now, link = time.time(), one_time_links.c
        db.execute(update(users).where(users.c.id == user_id).values(deactivated_at=now, password_hash=None))
        theirs = (api_keys.c.user_id == user_id) & api_keys.c.revoked_at.is_(None)
        db.execute(update(api_keys).where(theirs).values(revoked_at=now))
        db.execute(delete(one_time_links).where((link.user_id == user_id) | (link.made_by_user_id == user_id)))
        sign_ins.end_all(db, user_id)
        record(db, caller, "user.deactivate", user.email)
        announce(db, ACCESS, DISPATCH)
    return show_user(db, caller.team_id, user_id)


def _keep_an_admin(db: Connection, leaving: Record) -> None:
    admins = select(users.c.id).where(users.c.team_id == leaving.team_id, users.c.role == "admin", ACTIVE)
    if leaving.role == "admin" and db.scalar(admins.where(users.c.id != leaving.id).limit(1)) is None:
        raise Conflict(f"{leaving.email} is the team's last admin. Make somebody else an admin first.")
