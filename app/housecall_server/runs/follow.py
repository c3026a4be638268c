"""Following a run: as a stream of events, or by waiting for its end."""

import time
from collections.abc import AsyncIterator

from housecall.protocol.text import dump_json
from housecall_server.db.database import Record
from housecall_server.runs.events import read_news
from housecall_server.runs.lookup import find_run
from housecall_server.services import Services
from housecall_server.signals import run_changed, status_changed
from housecall_server.web.replies import sse_event


async def stream_events(services: Services, run_pk: int, after: int) -> AsyncIterator[bytes]:
    """Read from the database as fast as the client takes them, so a stalled reader piles nothing up."""
    progress = None
    with services.signals.listen(run_changed(run_pk)) as listener:
        async with services.presence.watch(run_pk):
            while not services.signals.closing:
                news = await services.db.read(read_news, run_pk, after)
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


async def wait_for_end(services: Services, run: Record, at_most: float) -> None:
    until = time.monotonic() + at_most
    with services.signals.listen(status_changed(run.pk)) as listener:
        while not services.signals.closing and (left := until - time.monotonic()) > 0:
            if (await services.db.read(find_run, run.team_id, run.id)).ended_at is not None:
                return
            await listener.wait(min(left, services.settings.poll_seconds))
