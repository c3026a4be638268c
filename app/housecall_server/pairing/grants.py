"""The credential that an approved code is redeemed for, once, and how it is given back."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, select, update

from housecall.protocol.text import clip
from housecall.protocol.wire.devices import SLOW_DOWN_SECONDS, CodeRequest, Device, LoggedOut, TokenReply
from housecall_server.audit.log import record
from housecall_server.auth import tokens
from housecall_server.auth.keys import LOGIN_KEY, Caller, create_key, revoke_key
from housecall_server.db.database import Record
from housecall_server.db.device_tables import device_codes
from housecall_server.db.people_tables import users
from housecall_server.db.tables import teams
from housecall_server.devices.enrolment import sponsor_of
from housecall_server.devices.pairings import Pairing, pair, unpair
from housecall_server.errors import Forbidden
from housecall_server.pairing.codes import describe, obstacle
from housecall_server.people.accounts import as_caller
from housecall_server.settings import Settings

# A poll may come this share of its interval early: a request that was held up makes the next look hasty.
_EARLY = 0.2


class NotGranted(NamedTuple):
    """An error of RFC 8628. It is returned and not raised, so that the poll is recorded."""

    error: str
    description: str


def redeem(db: Connection, device_code: str, settings: Settings) -> TokenReply | NotGranted:
    this = device_codes.c.device_code_hash == tokens.digest(device_code)
    code = db.execute(select(device_codes).where(this).with_for_update()).first()
    if code is None:
        return NotGranted("invalid_grant", "This server does not know that device code. Run the command again.")
    request, now = CodeRequest.model_validate(code.request), time.time()
    again = f"For a new one, run housecall {request.scope} again."
    if code.status == "redeemed":
        return NotGranted("invalid_grant", f"This code has already been used. {again}")
    if code.status == "denied":
        return NotGranted("access_denied", f"The code was denied in the browser. {again}")
    if code.expires_at <= now:
        return NotGranted("expired_token", f"The code has expired. {again}")
    if code.status == "approved":
        granted = _grant(db, code, request, settings)
        spent = "redeemed" if isinstance(granted, TokenReply) else "denied"
        db.execute(update(device_codes).where(this).values(status=spent))
        return granted
    hasty = code.polled_at is not None and 0 <= now - code.polled_at < code.poll_seconds * (1 - _EARLY)
    interval = code.poll_seconds + (SLOW_DOWN_SECONDS if hasty else 0)
    db.execute(update(device_codes).where(this).values(polled_at=now, poll_seconds=interval))
    if hasty:
        return NotGranted("slow_down", f"This poll came too soon. From now on, wait {interval} s between polls.")
    return NotGranted("authorization_pending", "Nobody has approved the code yet. Keep polling.")


def _grant(db: Connection, code: Record, request: CodeRequest, settings: Settings) -> TokenReply | NotGranted:
    """The person is looked at again, since they may have lost their role after approving."""
    user = _find_user(db, code.user_id)
    person = as_caller(user)
    if user.deactivated_at is not None:
        return NotGranted("access_denied", "The account that approved the code was deactivated. Ask an admin.")
    if reason := obstacle(db, person, request):
        return NotGranted("access_denied", reason)
    if request.device_id is None:
        name = clip(" ".join(f"{LOGIN_KEY}{request.label or code.address}".split()), 100)
        token = create_key(db, person.team_id, person.role, name=name, user_id=user.id, machine_id=request.machine_id)
        record(db, person, "device.login", name, describe(request, code.address))
        return TokenReply(access_token=token, scope="login", user=user.email, team=user.team)
    token = pair(db, sponsor_of(person), Device.model_validate(request.model_dump()), settings)
    record(db, person, "device.pair", request.device_id, describe(request, code.address))
    return TokenReply(access_token=token, scope="pair", user=user.email, team=user.team)


def give_back(db: Connection, holder: Caller | Pairing, settings: Settings) -> LoggedOut:
    if isinstance(holder, Pairing):
        if unpair(db, holder, settings):
            record(db, as_caller(_find_user(db, holder.user_id)), "device.unpair", holder.device_id)
        return LoggedOut(scope="pair")
    if holder.user_id is None or holder.key_id is None:
        raise Forbidden("This is a key of the team, which others may rely on. An admin can revoke it.")
    if revoke_key(db, holder.team_id, holder.key_id):
        record(db, holder, "device.logout", holder.key_id)
    return LoggedOut(scope="login")


def _find_user(db: Connection, user_id: str) -> Record:
    return db.execute(select(users, teams.c.name.label("team")).join(teams).where(users.c.id == user_id)).one()
