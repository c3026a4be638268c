"""Reading, following, cancelling, retrying and deleting runs."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from housecall.protocol.results.runs import Attempt, Page, ResultsEvent, RetryRequest, Run, Status, StatusEvent
from housecall.protocol.results.trials import Outcome, TrialResult
from housecall.protocol.wire.callbacks import Progress
from housecall_server.admin.steering import cancel
from housecall_server.auth.callers import Admin, Reader, Writer
from housecall_server.retention.deletion import delete_run
from housecall_server.runs import views
from housecall_server.runs.confirmations import confirmations_page
from housecall_server.runs.follow import stream_events, wait_for_end
from housecall_server.runs.lookup import find_run
from housecall_server.runs.pages import ResultQuery, results_page
from housecall_server.runs.retry import retry
from housecall_server.services import services_of
from housecall_server.web.audience import audience_of
from housecall_server.web.bodies import read_json
from housecall_server.web.openapi import EVENTS, shapes
from housecall_server.web.parameters import PageSize, Word, read_position
from housecall_server.web.replies import event_stream, hold, reply

router = APIRouter(prefix="/eval-runs", tags=["runs"])


@router.get("", openapi_extra=shapes(gives=Page[Run]))
async def list_runs(
    request: Request,
    caller: Reader,
    status: Annotated[list[Status] | None, Query()] = None,
    suite: Word = None,
    session_id: Word = None,
    id_prefix: Word = None,
    limit: PageSize = 50,
    cursor: str | None = None,
) -> Response:
    """The team's runs, newest first."""
    audience = audience_of(request, caller.team_id)
    wanted = views.RunFilter(status or (), suite, session_id, id_prefix)
    return reply(await services_of(request).db.read(views.list_runs, audience, wanted, read_position(cursor), limit))


@router.get("/{run_id}", openapi_extra=shapes(gives=Run))
async def get_run(
    request: Request, caller: Reader, run_id: str, wait: Annotated[float, Query(ge=0, allow_inf_nan=False)] = 0
) -> Response:
    """One run. With `wait`, the answer comes once the run has ended, or after that many seconds."""
    services = services_of(request)
    if wait:
        run = await services.db.read(find_run, caller.team_id, run_id)
        await hold(request, wait_for_end(services, caller, run, min(wait, services.settings.max_wait_seconds)))
    return reply(await services.db.read(views.show_run, audience_of(request, caller.team_id), run_id))


@router.get("/{run_id}/results", openapi_extra=shapes(gives=Page[TrialResult]))
async def get_results(
    request: Request,
    caller: Reader,
    run_id: str,
    outcome: Annotated[list[Outcome] | None, Query()] = None,
    case_id: Word = None,
    limit: PageSize = 100,
    cursor: str | None = None,
) -> Response:
    """The run's results in plan order. A page is also bounded by its size, so follow `next_cursor` until it is null."""
    services = services_of(request)
    query = ResultQuery(read_position(cursor), limit, services.settings.max_page_bytes, outcome or (), case_id)
    return reply(await services.db.read(results_page, caller.team_id, run_id, query))


@router.get("/{run_id}/confirmations", openapi_extra=shapes(gives=Page[TrialResult]))
async def get_confirmations(
    request: Request,
    caller: Reader,
    run_id: str,
    case_id: Word = None,
    limit: PageSize = 100,
    cursor: str | None = None,
) -> Response:
    """The further tries of the cases that regressed against the baseline. They count in no rate."""
    services = services_of(request)
    query = ResultQuery(read_position(cursor), limit, services.settings.max_page_bytes, case_id=case_id)
    return reply(await services.db.read(confirmations_page, caller.team_id, run_id, query))


@router.get("/{run_id}/attempts", openapi_extra=shapes(gives=Page[Attempt]))
async def get_attempts(
    request: Request, caller: Reader, run_id: str, limit: PageSize = 100, cursor: str | None = None
) -> Response:
    """Each lease that the run has had, and how it ended."""
    db = services_of(request).db
    return reply(await db.read(views.list_attempts, caller.team_id, run_id, read_position(cursor), limit))


@router.get("/{run_id}/events", openapi_extra=shapes(gives=EVENTS, events=(StatusEvent, ResultsEvent, Progress)))
async def get_events(
    request: Request, caller: Reader, run_id: str, last_event_id: Annotated[str | None, Header()] = None
) -> Response:
    """The events `status`, `results` and `progress`, until the run ends. An open stream is a watcher."""
    services = services_of(request)
    run = await services.db.read(find_run, caller.team_id, run_id)
    after = min(read_position(last_event_id, "Last-Event-ID") or 0, run.last_event)
    return event_stream(request, stream_events(services, caller, run, after))


@router.post("/{run_id}/cancel", openapi_extra=shapes(gives=Run))
async def cancel_run(request: Request, caller: Writer, run_id: str) -> Response:
    """End the run now, keeping its results. Repeating this is harmless."""
    db = services_of(request).db
    await db.write(cancel, caller, run_id)
    return reply(await db.read(views.show_run, audience_of(request, caller.team_id), run_id))


@router.post("/{run_id}/retry", openapi_extra=shapes(takes=RetryRequest, optional=True, gives=Run))
async def retry_run(request: Request, caller: Writer, run_id: str) -> Response:
    """Queue an ended run again, as a new run whose `parent_run_id` is this one. The body is optional."""
    services = services_of(request)
    has_body = request.headers.get("content-length", "0") != "0" or "transfer-encoding" in request.headers
    wanted = await read_json(request, RetryRequest) if has_body else RetryRequest()
    new_id = await services.db.write(retry, caller, run_id, wanted, services.settings)
    return reply(await services.db.read(views.show_run, audience_of(request, caller.team_id), new_id))


@router.delete("/{run_id}", openapi_extra=shapes(gives=Run))
async def remove_run(request: Request, caller: Admin, run_id: str) -> Response:
    """Delete an ended run for good, and give it as it was. Its retries, and runs that were compared with it, stay."""
    db = services_of(request).db
    run = await db.read(views.show_run, audience_of(request, caller.team_id), run_id)
    await db.write(delete_run, caller, run_id)
    return reply(run)
