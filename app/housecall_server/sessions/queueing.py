"""Store a session with its specs, and put its runs in the queue."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, insert, select

from housecall.protocol.runs import StatusEvent
from housecall_server.audit.log import record
from housecall_server.auth import tokens
from housecall_server.auth.keys import Caller
from housecall_server.db.database import announce
from housecall_server.db.tables import runs, sessions, specs, teams
from housecall_server.errors import Invalid
from housecall_server.runs.events import append_event
from housecall_server.sessions.intake import Submitted
from housecall_server.signals import DISPATCH


class Idempotency(NamedTuple):
    key_hash: str
    request_hash: str


class Routing(NamedTuple):
    """Who may take a session's runs. Each field is a column of those runs."""

    claimed: bool
    labels: Mapping[str, str]
    device_id: str | None
    runner_id: str | None = None
    queue_expires_at: float | None = None


def create_session(db: Connection, caller: Caller, work: Sequence[Submitted], **columns: Any) -> str:
    session_id = tokens.new_id()
    who = {"team_id": caller.team_id, "user_id": caller.user_id, "key_id": caller.key_id}
    db.execute(insert(sessions).values(id=session_id, created_at=time.time(), **who, **columns))
    rows = [
        {"session_id": session_id, "outline": spec.outline._asdict(), "body": spec.body, "case_ids": spec.case_ids}
        for spec in work
    ]
    db.execute(insert(specs), rows)
    suites = ", ".join(dict.fromkeys(spec.outline.suite for spec in work))
    record(db, caller, "run.submit", session_id, f"{len(work)} {'run' if len(work) == 1 else 'runs'} of {suites}")
    return session_id


def enqueue(db: Connection, team_id: str, session_id: str, routing: Routing) -> None:
    """Make one run of each of the session's specs, in the order in which they were submitted."""
    shared = {"team_id": team_id, "session_id": session_id, "status": "queued", "last_event": 1, **routing._asdict()}
    shared["submitted_by"] = db.scalar(select(sessions.c.user_id).where(sessions.c.id == session_id))
    outlines = select(specs.c.pk, specs.c.outline).where(specs.c.session_id == session_id).order_by(specs.c.pk)
    for spec_pk, outline in db.execute(outlines).all():
        row = {"id": tokens.new_id(), "spec_pk": spec_pk, "created_at": time.time(), **shared, **outline}
        run = db.execute(insert(runs).returning(runs.c.pk), row).one()
        append_event(db, run, "status", StatusEvent(status="queued", attempt=0), after=0)
    announce(db, DISPATCH)


def queue_runs(
    db: Connection, caller: Caller, work: Sequence[Submitted], routing: Routing, once: Idempotency | None
) -> str:
    """Queue runs for the team's runners, and give their session's id."""
    team_id, columns = caller.team_id, {}
    if once:
        # Makes a twin of this request wait here, and then find this one's session.
        db.execute(select(teams.c.id).where(teams.c.id == team_id).with_for_update(key_share=True))
        if earlier := _earlier_session(db, team_id, once):
            return earlier
        columns = {"idempotency_hash": once.key_hash, "request_hash": once.request_hash}
    session_id = create_session(db, caller, work, **columns)
    enqueue(db, team_id, session_id, routing)
    return session_id


def _earlier_session(db: Connection, team_id: str, once: Idempotency) -> str | None:
    same_key = select(sessions).where(sessions.c.team_id == team_id, sessions.c.idempotency_hash == once.key_hash)
    session = db.execute(same_key).first()
    if session and session.request_hash != once.request_hash:
        raise Invalid("This Idempotency-Key was already used with a different body. Use a new key for new work.")
    return session.id if session else None
