"""The team's queue, leases and runners."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Select, func, select, tuple_

from housecall.protocol.results.runs import Page
from housecall.protocol.wire.admin import HeldLease, KnownRunner, QueuedRun
from housecall_server.db.database import Record
from housecall_server.db.listing import UnknownCursor, page_of
from housecall_server.db.people_tables import users
from housecall_server.db.tables import api_keys, runners, runs, sessions
from housecall_server.devices.registry import IS_ALIVE
from housecall_server.devices.views import offers
from housecall_server.runs.views import WITH_RUNNER
from housecall_server.runs.waiting import Fleet, why_waiting

Item = TypeVar("Item")

# The person who submitted a run, or else the name of the team's key that did.
SUBMITTER: ColumnElement[Any] = func.coalesce(
    select(users.c.email).where(users.c.id == runs.c.submitted_by).scalar_subquery(),
    select("key " + func.coalesce(func.nullif(api_keys.c.name, ""), api_keys.c.prefix))
    .where(sessions.c.id == runs.c.session_id, api_keys.c.id == sessions.c.key_id)
    .scalar_subquery(),
).label("submitter")


def list_queue(db: Connection, team_id: str, after: int | None, limit: int) -> Page[QueuedRun]:
    """In the order in which they are offered."""
    now, fleet = time.time(), Fleet(db, team_id)

    def show(run: Record) -> QueuedRun:
        derived = {
            "submitted_by": run.submitter,
            "waiting": why_waiting(run, fleet),
            "age_seconds": _seconds(now - run.created_at),
            "expires_at": run.queue_expires_at,
        }
        return QueuedRun.model_validate(run._asdict() | derived)

    queued = WITH_RUNNER.add_columns(SUBMITTER).where(runs.c.team_id == team_id, runs.c.status == "queued")
    return _runs_after(db, queued, after, limit, show)


def list_leases(db: Connection, team_id: str, after: int | None, limit: int) -> Page[HeldLease]:
    now = time.time()

    def show(run: Record) -> HeldLease:
        derived = {
            "run_id": run.id,
            "device_id": run.holder_device_id,
            "results": run.attempt_results,
            "age_seconds": _seconds(now - run.leased_at),
            "seconds_left": _seconds(run.lease_expires_at - now),
        }
        return HeldLease.model_validate(run._asdict() | derived)

    held = (
        select(runs, runners.c.name.label("device"), runners.c.device_id.label("holder_device_id"))
        .join(runners, runners.c.id == runs.c.holder_id)
        .where(runs.c.team_id == team_id, runs.c.status == "running")
    )
    return _runs_after(db, held, after, limit, show)


def list_runners(db: Connection, team_id: str, after_id: str | None, limit: int) -> Page[KnownRunner]:
    """Those whose token still works, oldest first."""
    now = time.time()

    def show(runner: Record) -> KnownRunner:
        derived = {
            "device": runner.name,
            "takes": "session" if runner.session_id else "owner" if runner.owner_id else "team",
            "online": runner.online_until > now,
        }
        return KnownRunner.model_validate(runner._asdict() | derived | offers(runner))

    held = select(runs.c.id).where(runs.c.holder_id == runners.c.id).scalar_subquery()
    owner = select(users.c.email).where(users.c.id == runners.c.user_id).scalar_subquery()
    alive = select(runners, held.label("run_id"), owner.label("owner")).where(runners.c.team_id == team_id, IS_ALIVE)
    order = runners.c["created_at", "id"]
    if after_id:
        last = db.execute(select(*order).where(runners.c.team_id == team_id, runners.c.id == after_id)).first()
        if last is None:
            raise UnknownCursor
        alive = alive.where(tuple_(*order) > tuple(last))
    rows, cursor = page_of(db, alive.order_by(*order), limit, lambda runner: runner.id)
    return Page(items=list(map(show, rows)), next_cursor=cursor)


def _runs_after(
    db: Connection, query: Select[*tuple[Any, ...]], after: int | None, limit: int, show: Callable[[Record], Item]
) -> Page[Item]:
    rows, cursor = page_of(db, query.where(runs.c.pk > (after or 0)).order_by(runs.c.pk), limit)
    return Page(items=list(map(show, rows)), next_cursor=cursor)


def _seconds(span: float) -> float:
    return round(max(span, 0), 3)
