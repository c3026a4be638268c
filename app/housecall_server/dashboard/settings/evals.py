"""Settings > Evals."""

from fastapi import Request, Response

from housecall.protocol.wire.library import EvalSettings
from housecall_server.behaviors.team_settings import change_settings, read_settings
from housecall_server.dashboard.editing import PROSE_FORM, require_role, show
from housecall_server.dashboard.settings.eval_fields import as_fields, read_fields
from housecall_server.errors import Invalid
from housecall_server.pages.addresses import redirect
from housecall_server.pages.forms import read_form
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.services import services_of

router = page_router()


@router.get("/settings")
async def eval_settings_page(request: Request, caller: SignedIn) -> Response:
    stored = await services_of(request).db.read(read_settings, caller)
    return show(request, "settings/evals.html", typed=as_fields(stored))


@router.post("/settings")
async def save_eval_settings(request: Request, caller: SignedIn) -> Response:
    form, db = await read_form(request, PROSE_FORM), services_of(request).db
    require_role(caller, "member", "change the eval settings")
    stored = as_fields(await db.read(read_settings, caller))
    try:
        change = read_fields(form).as_written()
        # The form shows the default model, and saving it untouched must not tie the team to that model.
        if change.get("model") == stored["model"]:
            del change["model"]
        await db.write(change_settings, caller, EvalSettings.model_validate(change))
    except Invalid as refusal:
        return show(request, "settings/evals.html", refusal, typed=stored | dict(form))
    return redirect(request, "/settings", done="saved")
