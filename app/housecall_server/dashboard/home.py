"""Home: the team's recent runs."""

from fastapi import Request, Response

from housecall_server.dashboard.live import Snapshot, patience_ms, stream_regions, wants_stream
from housecall_server.dashboard.queries import choice_of, position_of, text_of
from housecall_server.dashboard.run_listing import STANDINGS, RunSearch, recent_runs
from housecall_server.pages.addresses import full_link
from housecall_server.pages.rendering import render
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.people import accounts
from housecall_server.services import services_of
from housecall_server.signals import DISPATCH
from housecall_server.web.audience import audience_of

router = page_router()


@router.get("/")
async def home(request: Request, caller: SignedIn) -> Response:
    services, audience = services_of(request), audience_of(request, caller.team_id)
    standing = choice_of(request, "show", STANDINGS)
    wanted = RunSearch(standing, text_of(request, "q").strip(), position_of(request, "before"))

    async def look() -> Snapshot:
        listed = await services.db.read(recent_runs, audience, wanted, services.settings.lease_seconds)
        return Snapshot({"listed": listed, "wanted": wanted, "server": full_link(request, "")})

    if wants_stream(request):
        return stream_regions(request, caller, look, ["home_runs"], [DISPATCH])
    me = await services.db.read(accounts.describe, caller)
    return render(request, "home.html", me=me, patience=patience_ms(services.settings), **(await look()).values)
