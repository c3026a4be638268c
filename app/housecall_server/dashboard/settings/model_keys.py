"""Settings > Model keys. No template is ever given a key, nor text that might be one."""

from fastapi import Request, Response

from housecall.protocol.wire.providers import TITLES
from housecall_server.auth.keys import Caller
from housecall_server.dashboard.editing import require_role, show
from housecall_server.errors import Invalid, Refusal
from housecall_server.model_keys import store
from housecall_server.pages.addresses import redirect
from housecall_server.pages.forms import read_form
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.services import services_of

router = page_router()

_PATH = "/settings/model-keys"


@router.get(_PATH)
async def model_keys_page(request: Request, caller: SignedIn) -> Response:
    return await _page(request, caller)


@router.post(_PATH)
async def change_model_key(request: Request, caller: SignedIn) -> Response:
    form, services = await read_form(request), services_of(request)
    require_role(caller, "admin", "save or remove a model key")
    provider, removing = form.get("provider", "").strip(), form.get("do") == "remove"
    try:
        if removing:
            await services.db.write(store.remove_key, caller, provider)
        else:
            await services.db.write(store.save_key, caller, provider, form.get("key", ""), services.settings)
    except Invalid as refusal:
        # Any other text may be a key that was pasted into the wrong field.
        return await _page(request, caller, refusal, provider if provider.lower() in TITLES else "")
    return redirect(request, _PATH, done="removed" if removing else "saved")


async def _page(request: Request, caller: Caller, refusal: Refusal | None = None, provider: str = "") -> Response:
    services = services_of(request)
    saved = await services.db.read(store.list_keys, caller, services.settings)
    return show(request, "settings/model_keys.html", refusal, saved=saved, titles=TITLES, provider=provider)
