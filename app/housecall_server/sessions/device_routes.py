"""What a runner that has no API key needs: to take its session over again, and to read what it has run."""

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from housecall.protocol.text import dump_json
from housecall.protocol.wire.callbacks import ReportCallback
from housecall.protocol.wire.sessions import Reported, Unfinished
from housecall_server.auth import tokens
from housecall_server.auth.callers import CallingRunner
from housecall_server.errors import LeaseLost
from housecall_server.leases.lease import Lease, visible_run
from housecall_server.runs.pages import ResultQuery, results_page
from housecall_server.runs.views import show_run
from housecall_server.services import services_of
from housecall_server.sessions import claims
from housecall_server.web.audience import Audience, audience_of
from housecall_server.web.bodies import read_json
from housecall_server.web.openapi import shapes
from housecall_server.web.parameters import read_position
from housecall_server.web.replies import reply

router = APIRouter(tags=["device protocol"])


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
    return reply(await services.db.read(_report, lease, audience_of(request, runner.team_id), query))


def _report(db: Connection, lease: Lease, audience: Audience, query: ResultQuery) -> bytes:
    run = visible_run(db, lease)
    if (run.runner_id, run.last_lease_hash) != (lease.runner.id, tokens.digest(lease.token)):
        raise LeaseLost(run.status)
    shown = show_run(db, audience, run.id)
    return b'{"run":%s,"results":%s}' % (dump_json(shown), results_page(db, run.team_id, run.id, query))
