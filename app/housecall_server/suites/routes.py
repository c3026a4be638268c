"""Pushing, listing and reading stored suites."""

import asyncio

from fastapi import APIRouter, Request, Response

from housecall.protocol.results.runs import Page
from housecall.protocol.suite.cases import StoredCases
from housecall.protocol.wire.library import Pushed, PushRequest, StoredSuite, SuiteVersion
from housecall_server.artifacts.transfers import send_blob
from housecall_server.auth.callers import Reader, Writer
from housecall_server.errors import Conflict
from housecall_server.services import services_of
from housecall_server.sessions.intake import Intake
from housecall_server.suites import store
from housecall_server.web.audience import audience_of
from housecall_server.web.bodies import read_json
from housecall_server.web.openapi import BYTES, shapes
from housecall_server.web.parameters import PageSize, Word, read_position
from housecall_server.web.replies import reply

router = APIRouter(prefix="/suites", tags=["suites"])


@router.post("", openapi_extra=shapes(takes=PushRequest, gives=Pushed))
async def push_suite(request: Request, caller: Writer) -> Response:
    """Store the suite as the next version of its name, unless the newest has the same content."""
    services, body = services_of(request), await read_json(request, PushRequest)
    intake = Intake(caller.team_id, services.blobs, services.settings, remote=True)
    content = await asyncio.to_thread(store.prepare, intake, body.suite)
    return reply(await services.db.write(store.push, caller, audience_of(request, caller.team_id), content))


@router.get("", openapi_extra=shapes(gives=Page[SuiteVersion]))
async def list_suites(
    request: Request, caller: Reader, name: Word = None, limit: PageSize = 100, cursor: str | None = None
) -> Response:
    """The newest version of each suite or, with `name`, every version of that one."""
    audience = audience_of(request, caller.team_id)
    return reply(await services_of(request).db.read(store.list_versions, audience, name, read_position(cursor), limit))


@router.get("/{suite_id}", openapi_extra=shapes(gives=StoredSuite))
async def get_suite(request: Request, caller: Reader, suite_id: str) -> Response:
    """One version, with all of the suite but its cases."""
    audience = audience_of(request, caller.team_id)
    return reply(await services_of(request).db.read(store.show_suite, audience, suite_id))


@router.get("/{suite_id}/cases", openapi_extra=shapes(gives=BYTES))
async def get_cases(request: Request, caller: Reader, suite_id: str) -> Response:
    """The version's cases, as JSON Lines."""
    stored = await services_of(request).db.read(store.show_suite, audience_of(request, caller.team_id), suite_id)
    if not isinstance(stored.suite.cases, StoredCases):
        raise Conflict("This suite's cases are generated from its behavior when it runs, so it has none stored.")
    return await send_blob(request, caller.team_id, stored.suite.cases.sha256, "cases.jsonl")
