"""The two ways in which frames reach a runner."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import APIRouter, Request, Response

from housecall.protocol.text import dump_json
from housecall.protocol.wire.frames import Cancel, EvalJob, Hello, PollReply, PollRequest
from housecall_server.auth.callers import CallingRunner
from housecall_server.devices.connections import connect, connect_stream
from housecall_server.devices.links import Link
from housecall_server.services import services_of
from housecall_server.web.bodies import read_json
from housecall_server.web.openapi import EVENTS, shapes
from housecall_server.web.replies import event_stream, hold, reply, sse_event

router = APIRouter(tags=["device protocol"])


@router.get("/stream", openapi_extra=shapes(gives=EVENTS, events=(Hello, EvalJob, Cancel)))
async def stream(request: Request, runner: CallingRunner) -> Response:
    """The events `hello`, `eval_job` and `cancel`. A new stream replaces the runner's old one."""
    services = services_of(request)
    connection_id = await services.db.write(connect_stream, runner, services.settings)
    hello = Hello(runner_id=runner.id, server_version=request.app.version, ping_seconds=services.settings.ping_seconds)

    async def frames() -> AsyncIterator[bytes]:
        try:
            with services.links.open(connection_id, runner) as link:
                yield sse_event("hello", dump_json(hello))
                while True:
                    await link.wait()
                    if not (taken := link.take()):
                        return
                    for frame in taken:
                        yield sse_event(frame.event, frame.data)
        finally:
            services.presence.runner_left(connection_id)

    return event_stream(request, frames())


@router.post("/poll", openapi_extra=shapes(takes=PollRequest, gives=PollReply))
async def poll(request: Request, runner: CallingRunner) -> Response:
    """The stream's twin: answers with the next frames, or with none after `wait` seconds."""
    services = services_of(request)
    body = await read_json(request, PollRequest)
    connection_id = await services.db.write(connect, runner, services.settings)
    with services.links.open(connection_id, runner) as link:
        await hold(request, _first_frame(link, min(max(body.wait, 0), services.settings.max_wait_seconds)))
    events = [b'{"event":"%s","data":%s}' % (frame.event.encode(), frame.data) for frame in link.take()]
    return reply(b'{"events":[%s]}' % b",".join(events))


async def _first_frame(link: Link, at_most: float) -> None:
    await link.considered.wait()
    with suppress(TimeoutError):
        async with asyncio.timeout(at_most):
            await link.wait()
