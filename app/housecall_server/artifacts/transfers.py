"""Files in and out over HTTP, never whole in memory."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from housecall.protocol.callbacks import ARTIFACT_NAMES
from housecall.protocol.limits import KIB, MIB
from housecall_server.artifacts.blobs import storage_failures
from housecall_server.errors import Invalid
from housecall_server.services import services_of
from housecall_server.web.bodies import Limit, quoted, stream_body

# It warns of every malformed form. That is for the sender to hear, in the reply, and not for our stderr.
logging.getLogger("python_multipart").addHandler(logging.NullHandler())

# Room for the other fields and the boundaries of a form.
_FORM_BYTES = 64 * KIB
_FORM = 'Send multipart/form-data with the fields "lease_token" and "name", and one file, "file".'


class Upload(NamedTuple):
    content: IO[bytes]
    sha256: str
    size: int

    def verify(self, claimed: str) -> None:
        if claimed.lower() != self.sha256:
            raise Invalid(f"The content's SHA-256 is {self.sha256}, not the one given. Nothing was stored; send again.")


class ArtifactForm(NamedTuple):
    lease_token: str
    name: str
    upload: Upload


class _WholeFormParser(MultiPartParser):
    """The stock parser takes a form that stops halfway through its file."""

    ended = False

    def on_end(self) -> None:
        self.ended = True


@asynccontextmanager
async def receive_blob(request: Request, limit: Limit) -> AsyncIterator[Upload]:
    with SpooledTemporaryFile(MIB) as content:
        with storage_failures():
            async for chunk in stream_body(request, limit):
                await asyncio.to_thread(content.write, chunk)
        yield await asyncio.to_thread(_measure, content)


@asynccontextmanager
async def receive_artifact(request: Request, limit: Limit) -> AsyncIterator[ArtifactForm]:
    form = await _read_form(request, limit)
    try:
        token, name, file, claimed = (form.get(field) for field in ("lease_token", "name", "file", "sha256"))
        if not (isinstance(token, str) and isinstance(name, str) and isinstance(file, UploadFile)):
            raise Invalid(f"The form lacks a part. {_FORM}")
        if name not in ARTIFACT_NAMES:
            raise Invalid(f'"{quoted(name, 60)}" is not an artifact. Use one of: {", ".join(ARTIFACT_NAMES)}.')
        upload = await asyncio.to_thread(_measure, file.file)
        if upload.size > limit.size:
            raise limit.refusal()
        if isinstance(claimed, str) and claimed:
            upload.verify(claimed)
        yield ArtifactForm(token, name, upload)
    finally:
        await form.close()


async def _read_form(request: Request, limit: Limit) -> FormData:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise Invalid(f"The body is not a form. {_FORM}")
    body = stream_body(request, limit, framing=_FORM_BYTES)
    parser = _WholeFormParser(request.headers, body, max_files=1, max_fields=16, max_part_size=4 * KIB)
    try:
        with storage_failures():
            form = await parser.parse()
    except (MultiPartException, ValueError):
        raise Invalid(f"The form cannot be read. {_FORM}") from None
    if not parser.ended:
        await form.close()
        raise Invalid("The form was cut short. Nothing was stored; send it again.")
    return form


def _measure(content: IO[bytes]) -> Upload:
    content.seek(0)
    digest = hashlib.sha256()
    while chunk := content.read(MIB):
        digest.update(chunk)
    size = content.tell()
    content.seek(0)
    return Upload(content, digest.hexdigest(), size)


async def send_blob(request: Request, team_id: str, sha256: str, filename: str) -> Response:
    """Always as a download: what a run wrote must never be rendered as a page of this server."""
    size, content = await asyncio.to_thread(services_of(request).blobs.open, team_id, sha256)
    headers = {
        "Content-Length": str(size),
        "Content-Disposition": f'attachment; filename="{filename}"',
        "ETag": f'"{sha256}"',
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(content, headers=headers, media_type="application/octet-stream")
