"""The page that compares two runs."""

from typing import Annotated

from fastapi import Query, Request, Response

from housecall.wording import comparisons as phrases
from housecall_server.dashboard.compare_queries import read_comparison, runs_to_choose
from housecall_server.dashboard.queries import text_of
from housecall_server.dashboard.suite_queries import target_of
from housecall_server.errors import NoSuchRun, NotFound
from housecall_server.pages.rendering import render
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.services import services_of
from housecall_server.web.audience import audience_of

router = page_router()


@router.get("/compare")
async def compare_page(request: Request, caller: SignedIn, page: Annotated[int, Query(ge=1)] = 1) -> Response:
    db, base, new = services_of(request).db, text_of(request, "base"), text_of(request, "new")
    try:
        if not (base and new):
            choices = await db.read(runs_to_choose, caller.team_id, base or new)
            return render(request, "compare_chooser.html", choices=choices, base=base, new=new, target_of=target_of)
        compared = await db.read(read_comparison, audience_of(request, caller.team_id), base, new, page)
    except NoSuchRun:
        raise NotFound("Your team has no run with this id. Check the address, or choose runs at /compare.") from None
    return render(request, "compare.html", compared=compared, phrases=phrases, target_of=target_of)
