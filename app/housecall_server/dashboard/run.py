"""The page of one run, and what can be done from it."""

from functools import partial
from typing import Any, get_args

from fastapi import Request, Response
from sqlalchemy import Connection

from housecall.protocol.results.runs import RetryRequest
from housecall.protocol.results.trials import Outcome
from housecall_server.admin.steering import cancel
from housecall_server.artifacts.catalog import list_artifacts
from housecall_server.artifacts.transfers import send_blob
from housecall_server.dashboard.compare_context import run_context
from housecall_server.dashboard.editing import require_role
from housecall_server.dashboard.live import Snapshot, patience_ms, stream_regions, wants_stream
from housecall_server.dashboard.queries import choice_of, position_of, text_of
from housecall_server.dashboard.run_breakdown import break_down
from housecall_server.dashboard.run_listing import one_run
from housecall_server.dashboard.run_rows import RowSearch, page_of_rows
from housecall_server.errors import NotFound
from housecall_server.pages.addresses import link, redirect
from housecall_server.pages.forms import read_form
from housecall_server.pages.rendering import render
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.presence.watchers import others_watching
from housecall_server.retention.deletion import delete_run
from housecall_server.runs.lookup import has_run
from housecall_server.runs.pages import why_no_result
from housecall_server.runs.previews import SEARCHED_CHARS, Facet, FacetKind
from housecall_server.runs.retry import retry
from housecall_server.runs.views import list_attempts
from housecall_server.services import services_of
from housecall_server.signals import run_changed
from housecall_server.web.audience import audience_of

router = page_router()

_VIEWS = ("results", "breakdown", "details")
_MAX_ATTEMPTS = 200


@router.get("/runs/{run_id}")
async def run_page(request: Request, caller: SignedIn, run_id: str) -> Response:
    services, audience = services_of(request), audience_of(request, caller.team_id)
    view, wanted = choice_of(request, "view", _VIEWS) or "results", _search_of(request)

    def read(db: Connection) -> Snapshot:
        """In one transaction, so that the counts and the rows always agree."""
        shown = one_run(db, audience, run_id, services.settings.lease_seconds)
        ended = shown.row.ended_at is not None
        values: dict[str, Any] = {"shown": shown, "run": shown.run, "view": view, "wanted": wanted}
        values["others"] = [] if ended else others_watching(db, shown.row.pk, caller)
        if parent_id := shown.row.parent_run_id:
            values["parent_exists"] = has_run(db, caller.team_id, parent_id)
        if view == "results":
            values["rows"] = page_of_rows(db, shown.row, wanted)
        elif view == "details":
            values["attempts"] = list_attempts(db, caller.team_id, run_id, None, _MAX_ATTEMPTS).items
            values["artifacts"] = list_artifacts(db, caller.team_id, run_id)
        else:
            values["breakdown"] = break_down(db, shown.row)
        address = partial(link, request, f"/runs/{shown.run.id}")
        fixed = {"address": address, "why_no_result": why_no_result, "searched_chars": SEARCHED_CHARS}
        return Snapshot(values | fixed | run_context(db, shown.row), ended)

    if wants_stream(request):
        run_pk = (await services.db.read(one_run, audience, run_id, services.settings.lease_seconds)).row.pk
        regions, watching = ["run_head", "run_tabs", f"run_{view}"], services.presence.watch(run_pk, caller)
        return stream_regions(
            request, caller, partial(services.db.read, read), regions, [run_changed(run_pk)], watching
        )
    values, ended = await services.db.read(read)
    return render(request, "run.html", patience=None if ended else patience_ms(services.settings), **values)


def _search_of(request: Request) -> RowSearch:
    """`tag=NAME` keeps the trials with that tag, and `check=NAME` and the like those that failed it."""
    named = [(kind, text_of(request, kind)) for kind in get_args(FacetKind)]
    facets = [Facet(kind, name, None if kind == "tag" else False) for kind, name in named if name]
    return RowSearch(
        outcome=choice_of(request, "outcome", get_args(Outcome)),
        text=text_of(request, "q").strip(),
        facet=facets[0] if facets else None,
        after=position_of(request, "after"),
        before=position_of(request, "before"),
    )


@router.get("/runs/{run_id}/artifacts/{name}")
async def download_artifact(request: Request, caller: SignedIn, run_id: str, name: str) -> Response:
    for artifact in await services_of(request).db.read(list_artifacts, caller.team_id, run_id):
        if artifact.name == name:
            return await send_blob(request, caller.team_id, artifact.sha256, artifact.name)
    raise NotFound("The run has no such artifact. Its page lists those that it has, under Details.")


@router.post("/runs/{run_id}/cancel")
async def cancel_run(request: Request, caller: SignedIn, run_id: str) -> Response:
    await read_form(request)
    require_role(caller, "member", "cancel a run")
    await services_of(request).db.write(cancel, caller, run_id)
    return redirect(request, f"/runs/{run_id}")


@router.post("/runs/{run_id}/retry")
async def retry_run(request: Request, caller: SignedIn, run_id: str) -> Response:
    services, form = services_of(request), await read_form(request)
    require_role(caller, "member", "retry a run")
    wanted = RetryRequest(only_errors="only_errors" in form)
    return redirect(request, f"/runs/{await services.db.write(retry, caller, run_id, wanted, services.settings)}")


@router.post("/runs/{run_id}/delete")
async def remove_run(request: Request, caller: SignedIn, run_id: str) -> Response:
    await read_form(request)
    require_role(caller, "admin", "delete a run")
    await services_of(request).db.write(delete_run, caller, run_id)
    return redirect(request, "/")
