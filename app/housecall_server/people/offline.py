"""Commands that work straight on the database: whoever can open it needs no key, and no running server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection

from housecall.protocol.wire.people import ROLES, Credential, KeyRequest, Role, User
from housecall_server.audit.log import record
from housecall_server.auth import credentials, keyring, keys
from housecall_server.db import schema
from housecall_server.db.database import Record
from housecall_server.db.engines import resolve_url
from housecall_server.db.teams import lock_team
from housecall_server.errors import NotFound, Refusal, StartupError
from housecall_server.home import setting_up
from housecall_server.people import accounts, passwords
from housecall_server.people.fields import read_email, read_name
from housecall_server.people.resetting import NewPassword, replace_password
from housecall_server.settings import load_settings


def create_key(home: Path, team: str | None, role: str, name: str | None = None, seconds: float | None = None) -> str:
    """A new API key of the team, which is made if it is new. By default, the local one."""
    with _explained():
        team = _team(team)
        name = "unnamed" if name is None else read_name(name, "A key's name")
        wanted = KeyRequest(name=name, role=_role(role), expires_in=seconds)
        with _database(home) as db:
            return keyring.issue(db, keys.operator(keys.ensure_team(db, team)), wanted).key


def create_user(
    home: Path, team: str | None, email: str, name: str | None, role: str | None, ask_password: Callable[[], str]
) -> User:
    """Without a role, a team's first account is an admin and any other a member."""
    with _explained():
        team, email, chosen = _team(team), read_email(email), None if role is None else _role(role)
        name = read_name(email.partition("@")[0] if name is None else name)
        with _database(home) as db:
            if accounts.find_by_email(db, email):
                raise accounts.EmailTaken(email)
        password_hash = _new_password(ask_password(), email)
        with _database(home) as db:
            team_id = keys.ensure_team(db, team)
            lock_team(db, team_id)
            chosen = chosen or ("member" if accounts.anybody_exists(db, team_id) else "admin")
            user_id = accounts.create_user(db, team_id, email, name, chosen, password_hash)
            record(db, keys.operator(team_id), "user.create", email, f"as {chosen}")
            return accounts.show_user(db, team_id, user_id)


def reset_password(
    home: Path, email: str, ask_password: Callable[[], str], ask_what_to_keep: Callable[[list[Credential]], list[str]]
) -> None:
    with _explained():
        email = read_email(email)
        with _database(home) as db:
            user = _account(db, email)
            ending = credentials.of_person(db, user)
        keep = ask_what_to_keep(ending)
        new = NewPassword(_new_password(ask_password(), email), keep)
        with _database(home) as db:
            lock_team(db, user.team_id)
            replace_password(db, keys.operator(user.team_id), _account(db, email), new, load_settings())


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise StartupError(str(refusal)) from None


@contextmanager
def _database(home: Path) -> Iterator[Connection]:
    with setting_up(home, resolve_url(load_settings().database_url, home)) as db:
        schema.upgrade(db)
        yield db


def _team(name: str | None) -> str:
    return keys.LOCAL_TEAM if name is None else read_name(name, "A team's name")


def _role(role: str) -> Role:
    if role not in ROLES:
        raise StartupError(f"That is not a role. Use one of: {', '.join(reversed(ROLES))}.")
    return role


def _account(db: Connection, email: str) -> Record:
    if user := accounts.find_by_email(db, email):
        return user
    raise NotFound(f"No active account has the email {email}. Make one with: housecall admin create-user")


def _new_password(password: str, email: str) -> str:
    passwords.check_rules(password, email)
    return passwords.hash_blocking(password)
