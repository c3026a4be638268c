"""A form with a file in it."""

from typing import NamedTuple

from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException
from starlette.requests import Request

from housecall.protocol.limits import KIB
from housecall_server.artifacts.blobs import storage_failures
from housecall_server.artifacts.transfers import _WholeFormParser
from housecall_server.errors import Invalid
from housecall_server.pages.forms import check_origin, check_token, read_form
from housecall_server.web.bodies import Limit, stream_body

# Room for the other fields and the boundaries.
_FRAMING = 16 * KIB


class File(NamedTuple):
    name: str
    content: bytes


async def read_file(request: Request, field: str, limit: Limit) -> File | None:
    """From a form that holds `{{ csrf_field }}`. None if no file was chosen."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        await read_form(request)
        return None
    secret = check_origin(request)
    form = await _parse(request, limit)
    try:
        check_token(secret, token if isinstance(token := form.get("csrf"), str) else "")
        if not isinstance(file := form.get(field), UploadFile) or not file.filename:
            return None
        if len(content := await file.read()) > limit.size:
            raise limit.refusal()
        return File(file.filename, content)
    finally:
        await form.close()


async def _parse(request: Request, limit: Limit) -> FormData:
    body = stream_body(request, limit, framing=_FRAMING)
    parser = _WholeFormParser(request.headers, body, max_files=1, max_fields=8, max_part_size=KIB)
    try:
        with storage_failures():
            form = await parser.parse()
    except (MultiPartException, ValueError):
        raise Invalid("The form cannot be read. Choose one file, and send it again.") from None
    if not parser.ended:
        await form.close()
        raise Invalid("The upload was cut short, so nothing was stored. Send it again.")
    return form
