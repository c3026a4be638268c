"""Following a run: as a stream of events, or by waiting for its end."""

import time
from collections.abc import AsyncIterator

from sqlalchemy import Connection, bindparam, select

from housecall.protocol.text import dump_json
from housecall_server.auth import standing
from housecall_server.auth.keys import Caller
from housecall_server.db.database import Record
from housecall_server.db.tables import runs
from housecall_server.errors import NoSuchRun, Unauthenticated
from housecall_server.runs.events import News, read_news
from housecall_server.runs.lookup import find_run
from housecall_server.services import Services
from housecall_server.signals import ACCESS, run_changed, status_changed
from housecall_server.web.replies import sse_event

_PK_OF = select(runs.c.pk).where(runs.c.id == bindparam("run_id"))


async def stream_events(services: Services, caller: Caller, run: Record, after: int) -> AsyncIterator[bytes]:
    """Read from the database as fast as the client takes them, so a stalled reader piles nothing up."""
    progress = None
    with services.signals.listen(run_changed(run.pk), ACCESS) as listener:
        async with services.presence.watch(run.pk, caller):
            while not services.signals.closing:
                try:
                    news = await services.db.read(_news_for, caller, run.id, after)
                except (Unauthenticated, NoSuchRun):
                    return  # the client learns why when it reconnects
                if news.events:
                    after = news.events[-1].id
                    yield b"".join(sse_event(event.name, event.data.encode(), event.id) for event in news.events)
                if not news.caught_up:
                    continue
                if news.ended:
                    return
                if news.progress not in (None, progress):
                    yield sse_event("progress", dump_json(news.progress))
                progress = news.progress
                await listener.wait(services.settings.poll_seconds)


def _news_for(db: Connection, caller: Caller, run_id: str, after: int) -> News:
    standing.confirm(db, caller)
    # By its id: SQLite gives a deleted run's pk to the next run, which may be another team's.
    run_pk = db.scalar(_PK_OF, {"run_id": run_id})
    if run_pk is None:
        raise NoSuchRun
    return read_news(db, run_pk, after)


async def wait_for_end(services: Services, caller: Caller, run: Record, at_most: float) -> None:
    until = time.monotonic() + at_most
    with services.signals.listen(status_changed(run.pk), ACCESS) as listener:
        # The caller is confirmed before the first wait too: their key may have ended before anyone listened.
        while not await services.db.read(_has_ended, caller, run):
            if services.signals.closing or (left := until - time.monotonic()) <= 0:
                return
            await listener.wait(min(left, services.settings.poll_seconds))


def _has_ended(db: Connection, caller: Caller, run: Record) -> bool:
    standing.confirm(db, caller)
    return find_run(db, run.team_id, run.id).ended_at is not None
