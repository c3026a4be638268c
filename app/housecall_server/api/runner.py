"""Routes that a runner calls without a lease: to receive frames, resume its session and read a report."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from housecall.protocol.text import dump_json
from housecall.protocol.wire.callbacks import ReportCallback
from housecall.protocol.wire.frames import Cancel, EvalJob, Hello, PollReply, PollRequest
from housecall.protocol.wire.sessions import Reported, Unfinished
from housecall_server.api.auth import CallingRunner
from housecall_server.core import tokens
from housecall_server.core.errors import LeaseLost
from housecall_server.leases.connections import RunnerConnection, connect, connect_stream
from housecall_server.runs.lease import Lease, visible_run
from housecall_server.runs.results.reading import ResultQuery, results_page
from housecall_server.runs.views import TeamScope, show_run
from housecall_server.services import services_of
from housecall_server.sessions import claims
from housecall_server.web.bodies import read_json
from housecall_server.web.openapi import EVENTS, shapes
from housecall_server.web.replies import (
    event_stream,
    read_position,
    reply,
    scope_of,
    sse_event,
    wait_unless_disconnected,
)

router = APIRouter(tags=["device protocol"])


@router.get("/stream", openapi_extra=shapes(gives=EVENTS, events=(Hello, EvalJob, Cancel)))
async def stream(request: Request, runner: CallingRunner) -> Response:
    """The events `hello`, `eval_job` and `cancel`. A new stream replaces the runner's old one."""
    services = services_of(request)
    connection_id = await services.db.write(connect_stream, runner, services.settings)
    hello = Hello(runner_id=runner.id, server_version=request.app.version, ping_seconds=services.settings.ping_seconds)

    async def frames() -> AsyncIterator[bytes]:
        try:
            with services.connections.open(connection_id, runner) as conn:
                yield sse_event("hello", dump_json(hello))
                while True:
                    await conn.wait()
                    if not (taken := conn.take()):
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
    with services.connections.open(connection_id, runner) as conn:
        await wait_unless_disconnected(
            request, _first_frame(conn, min(max(body.wait, 0), services.settings.max_wait_seconds))
        )
    events = [b'{"event":"%s","data":%s}' % (frame.event.encode(), frame.data) for frame in conn.take()]
    return reply(b'{"events":[%s]}' % b",".join(events))


async def _first_frame(conn: RunnerConnection, at_most: float) -> None:
    await conn.searched.wait()
    with suppress(TimeoutError):
        async with asyncio.timeout(at_most):
            await conn.wait()


@router.post("/resume", openapi_extra=shapes(gives=Unfinished))
async def resume_own_session(request: Request, runner: CallingRunner) -> Response:
    """For a claim's runner that starts again: requeue at once the run that it held, and list those left."""
    services = services_of(request)
    return reply(await services.db.write(claims.resume_own, runner, services.settings))


@router.post("/evals/{run_id}/report", openapi_extra=shapes(takes=ReportCallback, gives=Reported))
async def report(request: Request, runner: CallingRunner, run_id: str) -> Response:
    """The run and a page of its results, for the run's last lease, also once that has ended. It renews nothing."""
    services = services_of(request)
    body = await read_json(request, ReportCallback)
    lease = Lease(runner, run_id, body.lease_token, 0)
    query = ResultQuery(read_position(body.cursor), body.limit, services.settings.max_page_bytes, body.outcomes)
    return reply(await services.db.read(_report, lease, scope_of(request, runner.team_id), query))


def _report(db: Connection, lease: Lease, scope: TeamScope, query: ResultQuery) -> bytes:
    run = visible_run(db, lease)
    if (run.runner_id, run.last_lease_hash) != (lease.runner.id, tokens.digest(lease.token)):
        raise LeaseLost(run.status)
    shown = show_run(db, scope, run.id)
    return b'{"run":%s,"results":%s}' % (dump_json(shown), results_page(db, run.team_id, run.id, query))
