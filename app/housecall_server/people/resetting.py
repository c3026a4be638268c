"""Replacing a password. Whoever knew the old one may have made credentials with it, so those end too."""

import time
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, and_, delete, update

from housecall_server.audit.log import record
from housecall_server.auth import credentials, sign_ins, throttle
from housecall_server.auth.keys import Caller
from housecall_server.db.database import Record
from housecall_server.db.device_tables import device_codes
from housecall_server.db.people_tables import one_time_links, users
from housecall_server.db.tables import runners, sessions
from housecall_server.devices.eviction import evict
from housecall_server.people.signing_in import BY_ACCOUNT
from housecall_server.settings import Settings


class NewPassword(NamedTuple):
    """`keep` has the ids of the person's keys and pairings that are to go on working."""

    hash: str
    keep: Collection[str] = ()


def replace_password(
    db: Connection, caller: Caller, user: Record, new: NewPassword, settings: Settings, how: str = ""
) -> None:
    """Under the team's lock. It also lets the person in at once if they were locked out."""
    db.execute(update(users).where(users.c.id == user.id).values(password_hash=new.hash))
    _end_what_a_browser_began(db, user.id, settings)
    credentials.end_unless_kept(db, caller, credentials.of_person(db, user), new.keep, "password", settings)
    throttle.forget(db, BY_ACCOUNT, user.email)
    record(db, caller, "user.password", user.email, how)


def _end_what_a_browser_began(db: Connection, user_id: str, settings: Settings) -> None:
    """Sign-ins, links, codes that were approved but not yet redeemed, and session tokens with their runners."""
    sign_ins.end_all(db, user_id)
    link, code, session = one_time_links.c, device_codes.c, sessions.c
    db.execute(delete(one_time_links).where((link.user_id == user_id) | (link.made_by_user_id == user_id)))
    db.execute(update(device_codes).where(code.user_id == user_id, code.status == "approved").values(status="denied"))
    unclaimed = (session.user_id == user_id, session.key_id.is_(None), session.claimed_at.is_(None))
    db.execute(update(sessions).where(*unclaimed, session.expires_at > time.time()).values(expires_at=time.time()))
    keyless = and_(runners.c.user_id == user_id, runners.c.key_id.is_(None), runners.c.pairing_id.is_(None))
    evict(db, keyless, "password", settings)
