"""Settings > Invitations."""

from fastapi import Request, Response

from housecall.protocol.wire.people import ROLES, InvitationRequest, OneTimeLink
from housecall_server.auth.keys import Caller
from housecall_server.dashboard.editing import FIXABLE, PAGE_SIZE, checked, require_role, show
from housecall_server.errors import Refusal
from housecall_server.pages.addresses import full_link, redirect
from housecall_server.pages.forms import Form, read_form
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.people import links
from housecall_server.services import services_of

router = page_router()

_PATH = "/settings/invitations"
_DEED = "invite people"
_LABELS = {"email": "Email", "role": "Role"}


@router.get(_PATH)
async def invitations_page(request: Request, caller: SignedIn) -> Response:
    require_role(caller, "admin", _DEED)
    return await _page(request, caller, Form())


@router.post(_PATH)
async def change_invitations(request: Request, caller: SignedIn) -> Response:
    form, db = await read_form(request), services_of(request).db
    require_role(caller, "admin", _DEED)
    try:
        if form.get("do") == "withdraw":
            await db.write(links.withdraw, caller, form.get("invitation_id", ""))
            return redirect(request, _PATH, done="withdraw")
        wanted = checked(InvitationRequest, {name: form.get(name, "") for name in _LABELS}, _LABELS)
        made = await db.write(links.invite, caller, wanted, full_link(request, links.PATH))
    except FIXABLE as refusal:
        return await _page(request, caller, form, refusal)
    return await _page(request, caller, Form(), made=made)


async def _page(
    request: Request, caller: Caller, typed: Form, refusal: Refusal | None = None, made: OneTimeLink | None = None
) -> Response:
    cursor = request.query_params.get("cursor")
    page = await services_of(request).db.read(links.list_invitations, caller.team_id, cursor, PAGE_SIZE)
    values = {"page": page, "later": bool(cursor), "roles": ROLES, "made": made}
    return show(request, "settings/invitations.html", refusal, typed=typed, **values)
