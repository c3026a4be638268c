"""A trial's generated files on its page. What an agent wrote is shown as text or as a plain image, or saved."""

import asyncio
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from housecall.protocol.limits import KIB
from housecall.protocol.results.trials import TrialResult
from housecall.protocol.suite.files import TEXT, GeneratedFile
from housecall_server.artifacts.blobs import Blobs
from housecall_server.artifacts.transfers import send_blob, send_image
from housecall_server.errors import NotFound, Unavailable

# Of each of up to 32 files, on one page.
_PREVIEW_BYTES = 8 * KIB


class Shown(NamedTuple):
    """`text` is the start of a text file, and `cut` says that there is more."""

    file: GeneratedFile
    text: str | None = None
    cut: bool = False


async def previews_of(blobs: Blobs, team_id: str, result: TrialResult | None) -> list[Shown]:
    files = result.files if result else []
    return await asyncio.to_thread(lambda: [_preview(blobs, team_id, file) for file in files]) if files else []


def _preview(blobs: Blobs, team_id: str, file: GeneratedFile) -> Shown:
    if file.media_type != TEXT or file.not_stored or not file.size:
        return Shown(file)
    try:
        head = next(blobs.open(team_id, file.sha256)[1], b"")[:_PREVIEW_BYTES]
    except Unavailable:  # the rest of the page is still worth seeing
        return Shown(file)
    return Shown(file, head.decode("utf-8-sig", errors="replace"), len(head) < file.size)


async def send_file(request: Request, team_id: str, result: TrialResult, index: int, *, download: bool) -> Response:
    if not 0 <= index < len(result.stored_files) or (file := result.stored_files[index]).not_stored:
        raise NotFound("This trial has no such file. Go back to its page.")
    send = send_image if file.is_image and not download else send_blob
    return await send(request, team_id, file.sha256, file.name.rpartition("/")[2])
