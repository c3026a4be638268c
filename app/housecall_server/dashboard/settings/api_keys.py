"""Settings > API keys."""

from fastapi import Request, Response

from housecall.protocol.wire.people import ROLES, CreatedKey, ExpiryRequest, KeyRequest
from housecall_server.auth import keyring
from housecall_server.auth.keys import Caller
from housecall_server.dashboard.editing import FIXABLE, PAGE_SIZE, UnknownAction, checked, show
from housecall_server.errors import Refusal
from housecall_server.pages.addresses import full_link, redirect
from housecall_server.pages.forms import Form, read_form
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.services import services_of

router = page_router()

_PATH = "/settings/api-keys"
_LABELS = {"name": "Name", "role": "Role", "expires_in": "Expires"}


@router.get(_PATH)
async def api_keys_page(request: Request, caller: SignedIn) -> Response:
    return await _page(request, caller, Form())


@router.post(_PATH)
async def change_api_keys(request: Request, caller: SignedIn) -> Response:
    form, db = await read_form(request), services_of(request).db
    try:
        match form.get("do"):
            case "create":
                return await _page(request, caller, Form(), made=await db.write(keyring.issue, caller, _wanted(form)))
            case "expiry":
                seconds = checked(ExpiryRequest, {"expires_in": form.get("expires_in")}, _LABELS).expires_in
                await db.write(keyring.set_expiry, caller, form.get("key_id", ""), seconds)
            case "revoke":
                await db.write(keyring.revoke, caller, form.get("key_id", ""))
            case _:
                raise UnknownAction
    except FIXABLE as refusal:
        return await _page(request, caller, form, refusal)
    return redirect(request, _PATH, done=form["do"], cursor=request.query_params.get("cursor"))


def _wanted(form: Form) -> KeyRequest:
    optional = {name: form.get(name) or None for name in ("role", "expires_in")}
    return checked(
        KeyRequest, {"name": form.get("name", "").strip(), "for_team": "for_team" in form, **optional}, _LABELS
    )


async def _page(
    request: Request, caller: Caller, typed: Form, refusal: Refusal | None = None, made: CreatedKey | None = None
) -> Response:
    cursor = request.query_params.get("cursor")
    page = await services_of(request).db.read(keyring.list_keys, caller, cursor, PAGE_SIZE)
    roles = [role for role in ROLES if caller.is_at_least(role)]
    values = {"page": page, "later": bool(cursor), "roles": roles, "made": made, "server": full_link(request, "")}
    return show(request, "settings/api_keys.html", refusal, typed=typed, **values)
