"""A form with a file in it."""

from typing import NamedTuple

from starlette.datastructures import UploadFile
from starlette.requests import Request

from housecall_server.artifacts.transfers import parse_form
from housecall_server.pages.forms import check_origin, check_token, read_form
from housecall_server.web.bodies import Limit


class File(NamedTuple):
    name: str
    content: bytes


async def read_file(request: Request, field: str, limit: Limit) -> File | None:
    """From a form that holds `{{ csrf_field }}`. None if no file was chosen."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        await read_form(request)
        return None
    secret = check_origin(request)
    form = await parse_form(request, limit, "Choose one file, and send it again.")
    try:
        check_token(secret, token if isinstance(token := form.get("csrf"), str) else "")
        if not isinstance(file := form.get(field), UploadFile) or not file.filename:
            return None
        if len(content := await file.read()) > limit.size:
            raise limit.refusal()
        return File(file.filename, content)
    finally:
        await form.close()
