"""The list of suites, and the page of one: its pass rate over time, and its flaky cases."""

from fastapi import Request, Response

from housecall_server.dashboard import charts, suite_queries
from housecall_server.dashboard.compare_context import main_baselines
from housecall_server.pages.rendering import render
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.services import services_of
from housecall_server.spreadsheets.store import list_newest
from housecall_server.suites.store import list_versions
from housecall_server.web.audience import audience_of
from housecall_server.web.parameters import Word

router = page_router()

_STORED_SHOWN = 200


@router.get("/suites")
async def show_suite(request: Request, caller: SignedIn, name: Word = None, target: Word = None) -> Response:
    audience = audience_of(request, caller.team_id)
    if not name:
        suites = await services_of(request).db.read(suite_queries.list_suites, caller.team_id)
        stored = await services_of(request).db.read(list_versions, audience, None, None, _STORED_SHOWN)
        spreadsheets = await services_of(request).db.read(list_newest, caller.team_id)
        return render(request, "suites.html", suites=suites, stored=stored.items, spreadsheets=spreadsheets)
    history = await services_of(request).db.read(suite_queries.read_history, audience, name, target or None)
    baselines = await services_of(request).db.read(main_baselines, caller.team_id, name)
    trend = charts.draw_trend(history.runs, history.targets)
    shades = {one: charts.shade_of(one, history.targets) for one in history.targets}
    return render(
        request,
        "suite.html",
        name=name,
        only=target,
        history=history,
        trend=trend,
        shades=shades,
        baselines=baselines,
        suites=suite_queries,
    )
