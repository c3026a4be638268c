"""The team's devices, how a runner registers, and the two ways in which frames reach it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import APIRouter, Request, Response

from housecall.protocol.admin import KnownDevice
from housecall.protocol.devices import RegisterRequest, RunnerIdentity
from housecall.protocol.frames import Cancel, EvalJob, Hello, PollReply, PollRequest
from housecall.protocol.runs import Page
from housecall.protocol.text import dump_json
from housecall_server.auth.callers import CallingRunner, Reader, Writer, WriterOrPairing
from housecall_server.devices.connections import connect, connect_stream
from housecall_server.devices.enrolment import enrol, revoke
from housecall_server.devices.links import Link
from housecall_server.devices.views import list_devices, show_device
from housecall_server.errors import Invalid
from housecall_server.runs.routes import PageSize
from housecall_server.services import services_of
from housecall_server.web.bodies import read_json
from housecall_server.web.openapi import EVENTS, shapes
from housecall_server.web.replies import event_stream, hold, read_position, reply, sse_event

router = APIRouter(tags=["runners"])
device_router = APIRouter(tags=["device protocol"])


@router.post("/runners", openapi_extra=shapes(takes=RegisterRequest, gives=RunnerIdentity))
async def register_runner(request: Request, by: WriterOrPairing) -> Response:
    """Register the device's one daemon, in place of any earlier one. Takes a key, or the device's pairing."""
    body = await read_json(request, RegisterRequest)
    if len({target.name for target in body.targets}) < len(body.targets):
        raise Invalid("Two of the offered targets have the same name. Offer each name once.")
    services = services_of(request)
    return reply(await services.db.write(enrol, by, body, services.settings))


@router.get("/devices", openapi_extra=shapes(gives=Page[KnownDevice]))
async def get_devices(request: Request, caller: Reader, limit: PageSize = 100, cursor: str | None = None) -> Response:
    """The team's devices: whose each is, whether it is online, and what its daemon offers."""
    return reply(await services_of(request).db.read(list_devices, caller.team_id, read_position(cursor), limit))


# A device chooses its own id, which may hold a slash.
@router.post("/devices/{device_id:path}/revoke", openapi_extra=shapes(gives=KnownDevice))
async def revoke_device(request: Request, caller: Writer, device_id: str) -> Response:
    """End the device's pairing and its runners at once, and requeue its run. For its owner or an admin."""
    services = services_of(request)
    await services.db.write(revoke, caller, device_id, services.settings)
    return reply(await services.db.read(show_device, caller.team_id, device_id))


@device_router.get("/stream", openapi_extra=shapes(gives=EVENTS, events=(Hello, EvalJob, Cancel)))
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


@device_router.post("/poll", openapi_extra=shapes(takes=PollRequest, gives=PollReply))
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
