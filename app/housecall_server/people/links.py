"""Making one-time links: for the first admin, an invitation, a new password or `view`. Only a hash is stored."""

import time
from datetime import UTC, datetime
from typing import Literal

from sqlalchemy import Connection, delete, insert, select

from housecall.protocol.results.runs import Page
from housecall.protocol.wire.people import DAY, Invitation, InvitationRequest, OneTimeLink
from housecall_server.audit.log import record
from housecall_server.auth import keys, tokens
from housecall_server.auth.keys import Caller
from housecall_server.db.database import Record
from housecall_server.db.listing import oldest_first
from housecall_server.db.people_tables import one_time_links
from housecall_server.errors import NotFound
from housecall_server.people import accounts
from housecall_server.people.membership import find_active, lock_as_admin

PATH = "/welcome/"
# The link is in the server's log. Too high, and an old log stays useful; a restart prints a new one.
_SETUP_SECONDS = DAY
# Too low, and there is no time to copy it out of an SSH session. Too high, and one in a log stays useful.
_VIEW_SECONDS = 5 * 60

_link = one_time_links.c


def first_admin_link(db: Connection, base_url: str) -> str | None:
    """None once the server has a user. Each replica prints its own, and the first account ends them all."""
    if accounts.anybody_exists(db):
        return None
    server = Caller(keys.ensure_team(db, keys.LOCAL_TEAM), "admin", name="the server")
    return _make(db, server, "setup", _SETUP_SECONDS, base_url + PATH, role="admin").url


def invite(db: Connection, caller: Caller, wanted: InvitationRequest, start: str) -> OneTimeLink:
    """`start` is the address of PATH. An earlier invitation to the same email stops working."""
    lock_as_admin(db, caller)
    if accounts.find_by_email(db, wanted.email):
        raise accounts.EmailTaken(wanted.email)
    db.execute(delete(one_time_links).where(_link.team_id == caller.team_id, _link.email == wanted.email))
    record(db, caller, "invitation.create", wanted.email, f"as {wanted.role}")
    return _make(db, caller, "invitation", wanted.expires_in, start, email=wanted.email, role=wanted.role)


def offer_reset(db: Connection, caller: Caller, user_id: str, seconds: float, start: str) -> OneTimeLink:
    """The password stays as it is until the link is used."""
    lock_as_admin(db, caller)
    user = find_active(db, caller.team_id, user_id)
    db.execute(delete(one_time_links).where(_link.user_id == user_id))
    record(db, caller, "user.reset_link", user.email)
    return _make(db, caller, "reset", seconds, start, email=user.email, user_id=user_id)


def offer_view(db: Connection, caller: Caller, start: str) -> OneTimeLink:
    """Signs a browser in as the caller's key."""
    return _make(db, caller, "view", _VIEW_SECONDS, start)


def list_invitations(db: Connection, team_id: str, cursor: str | None, limit: int) -> Page[Invitation]:
    open_ones = (_link.team_id == team_id) & (_link.purpose == "invitation") & (_link.expires_at > time.time())
    rows, next_cursor = oldest_first(db, select(one_time_links).where(open_ones), one_time_links, cursor, limit)
    return Page[Invitation](items=[_invitation(row) for row in rows], next_cursor=next_cursor)


def withdraw(db: Connection, caller: Caller, invitation_id: str) -> Invitation:
    lock_as_admin(db, caller)
    this = (_link.team_id == caller.team_id) & (_link.purpose == "invitation") & (_link.id == invitation_id)
    row = db.execute(delete(one_time_links).where(this).returning(one_time_links)).first()
    if row is None:
        raise NotFound("No open invitation has this id. List them with: housecall admin invitations")
    record(db, caller, "invitation.revoke", row.email)
    return _invitation(row)


def _make(
    db: Connection,
    maker: Caller,
    purpose: Literal["setup", "invitation", "reset", "view"],
    seconds: float,
    start: str,
    **whom: str,
) -> OneTimeLink:
    link_id, token, now = tokens.new_id(), tokens.new_token(tokens.LINK), time.time()
    # An expired link is kept for a while, so that it can say that it has expired.
    db.execute(delete(one_time_links).where(_link.team_id == maker.team_id, _link.expires_at < now - 30 * DAY))
    made = {"made_by": maker.name, "made_by_user_id": maker.user_id, "made_by_key_id": maker.key_id, "created_at": now}
    link = {"id": link_id, "team_id": maker.team_id, "token_hash": tokens.digest(token), "purpose": purpose}
    db.execute(insert(one_time_links).values(expires_at=now + seconds, **link, **made, **whom))
    expires_at = datetime.fromtimestamp(now + seconds, UTC)
    return OneTimeLink(id=link_id, email=whom.get("email", ""), url=start + token, expires_at=expires_at)


def _invitation(row: Record) -> Invitation:
    return Invitation(id=row.id, email=row.email, role=row.role, invited_by=row.made_by, expires_at=row.expires_at)
