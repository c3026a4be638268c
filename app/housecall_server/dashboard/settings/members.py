"""Settings > Members."""

from collections.abc import Sequence

from fastapi import Request, Response

from housecall.protocol.wire.people import ROLES, OneTimeLink, ResetRequest, RoleRequest
from housecall_server.auth.keys import Caller
from housecall_server.dashboard.editing import FIXABLE, PAGE_SIZE, UnknownAction, checked, require_role, show
from housecall_server.errors import Invalid, Refusal
from housecall_server.pages.addresses import full_link, redirect
from housecall_server.pages.forms import read_form
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.people import accounts, links, membership
from housecall_server.services import services_of

router = page_router()

_PATH = "/settings/members"
_DEED = "manage the team's members"


@router.get(_PATH)
async def members_page(request: Request, caller: SignedIn) -> Response:
    require_role(caller, "admin", _DEED)
    for deed in ("reset", "deactivate"):
        if (user_id := request.query_params.get(deed)) is not None:
            return await _confirmation(request, caller, deed, user_id)
    return await _page(request, caller)


@router.post(_PATH)
async def change_member(request: Request, caller: SignedIn) -> Response:
    form, db = await read_form(request), services_of(request).db
    require_role(caller, "admin", _DEED)
    user_id = form.get("user_id", "")
    try:
        match form.get("do"):
            case "role":
                role = checked(RoleRequest, {"role": form.get("role")}, {"role": "Role"}).role
                await db.write(membership.set_role, caller, user_id, role)
                if user_id == caller.user_id and role != "admin":
                    return redirect(request, "/settings")  # this page is no longer theirs
            case "reset":
                seconds, start = ResetRequest().expires_in, full_link(request, links.PATH)
                made = await db.write(links.offer_reset, caller, user_id, seconds, start)
                return await _page(request, caller, made=made)
            case "deactivate":
                keep = form.getlist("keep")
                try:
                    await db.write(membership.deactivate, caller, user_id, keep, services_of(request).settings)
                except Invalid as refusal:
                    return await _confirmation(request, caller, "deactivate", user_id, refusal, keep)
            case _:
                raise UnknownAction
    except FIXABLE as refusal:
        return await _page(request, caller, refusal)
    return redirect(request, _PATH, done=form["do"], cursor=request.query_params.get("cursor"))


async def _confirmation(
    request: Request, caller: Caller, deed: str, user_id: str, refusal: Refusal | None = None, kept: Sequence[str] = ()
) -> Response:
    db = services_of(request).db
    user = await db.read(membership.find_active, caller.team_id, user_id)
    found = await db.read(membership.list_credentials, caller.team_id, user_id)
    own, of_team = [one for one in found if one.owner], [one for one in found if not one.owner]
    return show(request, f"settings/member_{deed}.html", refusal, user=user, own=own, of_team=of_team, kept=kept)


async def _page(
    request: Request, caller: Caller, refusal: Refusal | None = None, made: OneTimeLink | None = None
) -> Response:
    cursor = request.query_params.get("cursor")
    page = await services_of(request).db.read(accounts.list_users, caller.team_id, cursor, PAGE_SIZE)
    return show(request, "settings/members.html", refusal, page=page, later=bool(cursor), roles=ROLES, made=made)
