"""Using a one-time link."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, select

from housecall.protocol.wire.people import Credential
from housecall_server.audit.log import record
from housecall_server.auth import credentials, sign_ins, tokens
from housecall_server.auth.keys import Caller, moment
from housecall_server.db.database import Record
from housecall_server.db.people_tables import one_time_links
from housecall_server.db.tables import teams
from housecall_server.db.teams import lock_team
from housecall_server.errors import Gone
from housecall_server.people import accounts
from housecall_server.people.resetting import NewPassword, replace_password
from housecall_server.settings import Settings


class Newcomer(NamedTuple):
    email: str
    name: str
    password: NewPassword


def find_link(db: Connection, token: str) -> Record:
    """Changes nothing, because chat programs and mail scanners open links too."""
    query = select(one_time_links, teams.c.name.label("team")).join_from(one_time_links, teams)
    link = db.execute(query.where(one_time_links.c.token_hash == tokens.digest(token))).first()
    if link is None or link.purpose == "view":
        raise Gone(
            "It was used or withdrawn, or not copied whole. If you used it, sign in. If not, ask an admin for another."
        )
    if link.expires_at <= time.time():
        advice = (
            "Restart the server, which prints a new one." if link.purpose == "setup" else "Ask an admin for another."
        )
        raise Gone(f"It expired on {moment(link.expires_at)}. {advice}")
    return link


def ending_with(db: Connection, link: Record) -> list[Credential]:
    """The keys and pairings that using the link ends, unless they are kept."""
    return credentials.of_person(db, accounts.find_user(db, link.team_id, link.user_id)) if link.user_id else []


def redeem(db: Connection, token: str, person: Newcomer, settings: Settings) -> str:
    """Use the link up, and give the cookie of a new sign-in."""
    lock_team(db, find_link(db, token).team_id)
    # Found again under the lock. Either branch deletes it, so of two uses at once the second ends here.
    link = find_link(db, token)
    user_id = link.user_id
    if link.purpose == "reset":
        user = accounts.find_user(db, link.team_id, user_id)
        replace_password(
            db, accounts.as_caller(user), user, person.password, settings, f"with a link from {link.made_by}"
        )
    else:
        user_id = accounts.create_user(db, link.team_id, person.email, person.name, link.role, person.password.hash)
        how = "the first admin" if link.purpose == "setup" else f"as {link.role}, invited by {link.made_by}"
        record(db, Caller(link.team_id, link.role, user_id, None, person.email), "user.create", person.email, how)
    return sign_ins.start(db, user_id, settings.sign_in_seconds)
