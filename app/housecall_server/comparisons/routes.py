"""Comparing two runs, and ranking the runs of a session."""

from fastapi import APIRouter, Request, Response

from housecall.protocol.results.comparison import Comparison, Leaderboard
from housecall.protocol.results.runs import Page
from housecall_server.auth.callers import Reader
from housecall_server.comparisons.queries import compare_runs, leaderboards
from housecall_server.services import services_of
from housecall_server.sessions.claims import find_session
from housecall_server.web.openapi import shapes
from housecall_server.web.replies import reply

router = APIRouter(tags=["runs"])


@router.get("/eval-runs/{run_id}/compare/{base_id}", openapi_extra=shapes(gives=Comparison))
async def compare(request: Request, caller: Reader, run_id: str, base_id: str) -> Response:
    """Whether this run is better or worse than the base, on the cases that they share."""
    return reply(await services_of(request).db.read(compare_runs, caller.team_id, base_id, run_id))


@router.get("/eval-sessions/{session_id}/leaderboards", openapi_extra=shapes(gives=Page[Leaderboard]))
async def get_leaderboards(request: Request, caller: Reader, session_id: str) -> Response:
    """One for each suite that has a verdict on several targets."""
    db = services_of(request).db
    await db.read(find_session, caller.team_id, session_id)
    return reply(Page[Leaderboard](items=await db.read(leaderboards, caller.team_id, session_id)))
