"""The Devices page: list the team's devices, and revoke one."""

from collections.abc import Sequence

from fastapi import Request, Response

from housecall_server.core.errors import Invalid, NotFound, Refusal
from housecall_server.dashboard.shared.forms import UnknownAction, read_form
from housecall_server.dashboard.shared.routing import PAGE_SIZE, page_router, require_role, show
from housecall_server.dashboard.shared.visitors import SignedIn
from housecall_server.identity.devices import list_devices
from housecall_server.identity.keys import Caller
from housecall_server.people.device_registration import find_revocable, list_credentials, may_revoke, revoke
from housecall_server.services import services_of
from housecall_server.web.addresses import full_link, redirect
from housecall_server.web.replies import read_position

router = page_router()

_ACTION = "revoke a device"


@router.get("/devices")
async def devices_page(request: Request, caller: SignedIn) -> Response:
    if (device_id := request.query_params.get("revoke")) is not None:
        require_role(caller, "member", _ACTION)
        return await _confirmation(request, caller, device_id)
    return await _page(request, caller)


@router.post("/devices")
async def revoke_device(request: Request, caller: SignedIn) -> Response:
    form, services = await read_form(request), services_of(request)
    require_role(caller, "member", _ACTION)
    try:
        # The id is in the form and not in the path, because a device chooses its own id, which may be "..".
        if "device_id" not in form:
            raise UnknownAction
        await services.db.write(revoke, caller, form["device_id"], form.getlist("keep"), services.settings)
    except (UnknownAction, NotFound) as refusal:
        return await _page(request, caller, refusal)
    except Invalid as refusal:
        return await _confirmation(request, caller, form["device_id"], refusal, form.getlist("keep"))
    return redirect(request, "/devices", done="revoked")


async def _confirmation(
    request: Request, caller: Caller, device_id: str, refusal: Refusal | None = None, kept: Sequence[str] = ()
) -> Response:
    db = services_of(request).db
    device, ending = (
        await db.read(find_revocable, caller, device_id),
        await db.read(list_credentials, caller, device_id),
    )
    return show(request, "admin/device_revoke.html", refusal, device=device, ending=ending, kept=kept)


async def _page(request: Request, caller: Caller, refusal: Refusal | None = None) -> Response:
    after = read_position(request.query_params.get("cursor"))
    page = await services_of(request).db.read(list_devices, caller.team_id, after, PAGE_SIZE)
    revocable = {each.id for each in page.items if caller.is_at_least("member") and may_revoke(caller, each.owner_id)}
    values = {"page": page, "later": after is not None, "revocable": revocable, "server": full_link(request, "")}
    return show(request, "admin/devices.html", refusal, **values)
