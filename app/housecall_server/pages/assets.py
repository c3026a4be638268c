"""The files in each feature's static/. Their addresses change with their content, so browsers may keep them."""

import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from housecall_server.errors import NotFound
from housecall_server.pages.addresses import link

router = APIRouter(include_in_schema=False)

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class _Asset(NamedTuple):
    content: bytes
    media_type: str
    version: str


@cache
def _assets() -> dict[str, _Asset]:
    files = {path: path.read_bytes() for path in Path(__file__).parents[1].glob("*/static/*") if path.suffix in _TYPES}
    return {
        path.name: _Asset(content, _TYPES[path.suffix], hashlib.sha256(content).hexdigest()[:12])
        for path, content in files.items()
    }


def asset_link(request: Request, name: str) -> str:
    return link(request, f"/static/{name}", v=_assets()[name].version)


@router.get("/static/{asset}")
async def get_asset(asset: str, v: str = "") -> Response:
    if (found := _assets().get(asset)) is None:
        raise NotFound("There is no such file. Reload the page.")
    keep = "public, max-age=31536000, immutable" if v == found.version else "no-cache"
    headers = {"Cache-Control": keep, "X-Content-Type-Options": "nosniff"}
    return Response(found.content, media_type=found.media_type, headers=headers)
