"""Turning what a person typed into a run or a stored suite."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from housecall.protocol.results.runs import Run
from housecall.protocol.wire.library import MAX_REFERENCE_CHARS, StoredSuite
from housecall_server.auth.callers import Reader
from housecall_server.lookup.runs import resolve_run
from housecall_server.lookup.suites import resolve_suite
from housecall_server.runs.views import show_run
from housecall_server.services import services_of
from housecall_server.suites.store import show_suite
from housecall_server.web.audience import audience_of
from housecall_server.web.openapi import shapes
from housecall_server.web.replies import reply

router = APIRouter(prefix="/lookup", tags=["lookup"])

Typed = Annotated[str, Query(min_length=1, max_length=MAX_REFERENCE_CHARS)]


@router.get("/run", openapi_extra=shapes(gives=Run))
async def look_up_run(request: Request, caller: Reader, reference: Typed) -> Response:
    """The run with this id or address, or the newest of this suite. Several matches are listed, with 422."""
    db = services_of(request).db
    run_id = await db.read(resolve_run, caller.team_id, reference)
    return reply(await db.read(show_run, audience_of(request, caller.team_id), run_id))


@router.get("/suite", openapi_extra=shapes(gives=StoredSuite))
async def look_up_suite(request: Request, caller: Reader, reference: Typed) -> Response:
    """The stored suite with this id, address or NAME[@VERSION]. Several matches are listed, with 422."""
    db = services_of(request).db
    suite_id = await db.read(resolve_suite, caller.team_id, reference)
    return reply(await db.read(show_suite, audience_of(request, caller.team_id), suite_id))
