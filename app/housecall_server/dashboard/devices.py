"""The Devices page: who can take runs, and putting one out."""

from fastapi import Request, Response

from housecall_server.auth.keys import Caller
from housecall_server.dashboard.editing import FIXABLE, PAGE_SIZE, UnknownAction, require_role, show
from housecall_server.devices.enrolment import may_revoke, revoke
from housecall_server.devices.views import list_devices
from housecall_server.errors import Refusal
from housecall_server.pages.addresses import full_link, redirect
from housecall_server.pages.forms import read_form
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.services import services_of
from housecall_server.web.parameters import read_position

router = page_router()


@router.get("/devices")
async def devices_page(request: Request, caller: SignedIn) -> Response:
    return await _page(request, caller)


@router.post("/devices")
async def revoke_device(request: Request, caller: SignedIn) -> Response:
    form, services = await read_form(request), services_of(request)
    require_role(caller, "member", "revoke a device")
    try:
        # In the form and not the address, since a device chooses its own id, which may be "..".
        if "device_id" not in form:
            raise UnknownAction
        await services.db.write(revoke, caller, form["device_id"], services.settings)
    except FIXABLE as refusal:
        return await _page(request, caller, refusal)
    return redirect(request, "/devices", done="revoked", cursor=request.query_params.get("cursor"))


async def _page(request: Request, caller: Caller, refusal: Refusal | None = None) -> Response:
    after = read_position(request.query_params.get("cursor"))
    page = await services_of(request).db.read(list_devices, caller.team_id, after, PAGE_SIZE)
    revocable = {each.id for each in page.items if caller.is_at_least("member") and may_revoke(caller, each.owner_id)}
    values = {"page": page, "later": after is not None, "revocable": revocable, "server": full_link(request, "")}
    return show(request, "devices.html", refusal, **values)
