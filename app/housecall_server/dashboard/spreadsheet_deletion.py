"""The page that deletes a spreadsheet."""

from fastapi import Request, Response

from housecall_server.auth.keys import Caller
from housecall_server.dashboard.editing import require_role, show
from housecall_server.errors import Conflict, Refusal
from housecall_server.pages.addresses import redirect
from housecall_server.pages.forms import read_form
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.services import services_of
from housecall_server.spreadsheets.deletion import delete_spreadsheet, find_deletable

router = page_router()

_PATH = "/spreadsheets/{spreadsheet_id}/delete"
_DEED = "delete a spreadsheet"


@router.get(_PATH)
async def confirmation_page(request: Request, caller: SignedIn, spreadsheet_id: str) -> Response:
    require_role(caller, "member", _DEED)
    return await _confirmation(request, caller, spreadsheet_id)


@router.post(_PATH)
async def delete(request: Request, caller: SignedIn, spreadsheet_id: str) -> Response:
    form = await read_form(request)
    require_role(caller, "member", _DEED)
    try:
        await services_of(request).db.write(delete_spreadsheet, caller, spreadsheet_id, "runs" in form)
    except Conflict as refusal:
        return await _confirmation(request, caller, spreadsheet_id, refusal)
    return redirect(request, "/new/spreadsheet", done="deleted")


async def _confirmation(
    request: Request, caller: Caller, spreadsheet_id: str, refusal: Refusal | None = None
) -> Response:
    spreadsheet = await services_of(request).db.read(find_deletable, caller, spreadsheet_id)
    return show(request, "spreadsheet_delete.html", refusal, spreadsheet=spreadsheet)
