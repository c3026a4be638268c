"""The page of an eval session: the matrix of its targets by its cases."""

from typing import Annotated

from fastapi import Query, Request, Response

from housecall_server.dashboard.compare_context import session_context
from housecall_server.dashboard.matrix_queries import read_matrix
from housecall_server.dashboard.suite_queries import target_of
from housecall_server.pages.rendering import render
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.services import services_of
from housecall_server.web.audience import audience_of

router = page_router()


@router.get("/sessions/{session_id}")
async def show_matrix(
    request: Request, caller: SignedIn, session_id: str, page: Annotated[int, Query(ge=1)] = 1
) -> Response:
    matrix = await services_of(request).db.read(read_matrix, audience_of(request, caller.team_id), session_id, page)
    # A ranking of some of the targets would name the others as having given no verdict.
    ranked = (
        {} if matrix.may_change else await services_of(request).db.read(session_context, caller.team_id, session_id)
    )
    return render(request, "matrix.html", matrix=matrix, target_of=target_of, **ranked)
