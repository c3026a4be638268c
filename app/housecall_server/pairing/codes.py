"""The two codes of the device flow: a long one that the command polls with, and a short one that a person reads."""

import re
import secrets
import time
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from housecall.protocol.wire.devices import CodeRequest
from housecall_server.audit.log import record
from housecall_server.auth import tokens
from housecall_server.auth.keys import Caller
from housecall_server.db.database import Record
from housecall_server.db.device_tables import device_codes
from housecall_server.devices.enrolment import sponsor_of
from housecall_server.devices.ownership import find_device, require_takeable
from housecall_server.errors import Forbidden, Gone, NotFound, Refusal
from housecall_server.settings import Settings

# No vowels, so no code is a word; no digits, so none is misread. Eight of these are 34 bits.
_ALPHABET = "BCDFGHJKLMNPQRSTVWXZ"
_LENGTH = 8
# A spent code is kept this long, so that it is explained and not just unknown.
_KEPT_SECONDS = 24 * 3600


class Pending(NamedTuple):
    """What a person is asked to approve. `obstacle` says why this person cannot."""

    user_code: str
    request: CodeRequest
    address: str
    created_at: float
    obstacle: str | None


def issue(db: Connection, request: CodeRequest, address: str, settings: Settings) -> tuple[str, str]:
    """Give a new device code and its user code."""
    now = time.time()
    db.execute(delete(device_codes).where(device_codes.c.expires_at < now - _KEPT_SECONDS))
    device_code = tokens.new_token("")
    while _lookup(db, user_code := _spell("".join(secrets.choice(_ALPHABET) for _ in range(_LENGTH)))):
        pass
    db.execute(
        insert(device_codes).values(
            device_code_hash=tokens.digest(device_code),
            user_code_hash=tokens.digest(user_code),
            request=request,
            address=address,
            status="pending",
            poll_seconds=settings.pairing_poll_seconds,
            expires_at=now + settings.pairing_seconds,
            created_at=now,
        )
    )
    return device_code, user_code


def find_pending(db: Connection, person: Caller, typed: str, *, lock: bool = False) -> Pending:
    user_code = _spell(re.sub(r"[\W_]", "", typed).upper())
    code = _lookup(db, user_code, lock=lock)
    if code is None:
        raise NotFound("There is no such code. Type the 8 letters that your terminal shows.")
    request = CodeRequest.model_validate(code.request)
    again = f"For a new one, run housecall {request.scope} again."
    if code.status != "pending":
        raise Gone(f"This code has already been {'denied' if code.status == 'denied' else 'used'}. {again}")
    if code.expires_at <= time.time():
        raise Gone(f"This code has expired. {again}")
    return Pending(user_code, request, code.address, code.created_at, obstacle(db, person, request))


def decide(db: Connection, person: Caller, typed: str, *, approve: bool) -> Pending:
    pending = find_pending(db, person, typed, lock=True)
    if approve and pending.obstacle:
        raise Forbidden(pending.obstacle)
    this = update(device_codes).where(device_codes.c.user_code_hash == tokens.digest(pending.user_code))
    db.execute(this.values(status="approved" if approve else "denied", user_id=person.user_id))
    if not approve:
        request = pending.request
        record(db, person, "device.deny", request.device_id or "login", describe(request, pending.address))
    return pending


def obstacle(db: Connection, person: Caller, request: CodeRequest) -> str | None:
    if person.key_id:
        # The credential would outlive that key, and have its owner's whole role.
        return (
            "This browser was signed in with an API key, which cannot approve. Sign out, and sign in with a password."
        )
    if request.device_id is None:
        return None
    if not person.is_at_least("member"):
        return "A viewer can log in, but cannot pair a device. Ask an admin for the role member."
    try:
        if known := find_device(db, person.team_id, request.device_id):
            require_takeable(db, sponsor_of(person), known)
    except Refusal as refusal:
        return str(refusal)
    return None


def describe(request: CodeRequest, address: str) -> str:
    folder = f", folder {request.project_path}" if request.project_path else ""
    return f"from {address}: {request.label or 'unnamed'}{folder}"


def _spell(letters: str) -> str:
    return f"{letters[: _LENGTH // 2]}-{letters[_LENGTH // 2 :]}"


def _lookup(db: Connection, user_code: str, *, lock: bool = False) -> Record | None:
    query = select(device_codes).where(device_codes.c.user_code_hash == tokens.digest(user_code))
    return db.execute(query.with_for_update() if lock else query).first()
