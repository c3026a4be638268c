"""Listing and deleting the spreadsheets that were uploaded in the dashboard."""

from fastapi import APIRouter, Request, Response

from housecall.protocol.results.runs import Page
from housecall.protocol.wire.library import UploadedSpreadsheet
from housecall_server.auth.callers import Reader, Writer
from housecall_server.services import services_of
from housecall_server.spreadsheets import deletion
from housecall_server.web.openapi import shapes
from housecall_server.web.parameters import PageSize
from housecall_server.web.replies import reply

router = APIRouter(prefix="/spreadsheets", tags=["spreadsheets"])


@router.get("", openapi_extra=shapes(gives=Page[UploadedSpreadsheet]))
async def list_spreadsheets(
    request: Request, caller: Reader, limit: PageSize = 100, cursor: str | None = None
) -> Response:
    """The team's uploaded spreadsheets, oldest first."""
    return reply(await services_of(request).db.read(deletion.list_spreadsheets, caller.team_id, cursor, limit))


@router.delete("/{spreadsheet_id}", openapi_extra=shapes(gives=UploadedSpreadsheet))
async def delete_spreadsheet(request: Request, caller: Writer, spreadsheet_id: str, runs: bool = False) -> Response:
    """For whoever uploaded it, or an admin. With `runs`, an admin deletes its runs too."""
    return reply(await services_of(request).db.write(deletion.delete_spreadsheet, caller, spreadsheet_id, runs))
