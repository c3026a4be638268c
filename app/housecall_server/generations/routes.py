"""The team's generated stages, for `housecall generate`. A run reaches them under its lease."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from housecall.protocol.wire.callbacks import Generated
from housecall_server.auth.callers import Reader, Writer
from housecall_server.errors import Invalid
from housecall_server.generations.store import newest, store
from housecall_server.services import services_of
from housecall_server.web.bodies import read_json
from housecall_server.web.openapi import shapes
from housecall_server.web.replies import reply

router = APIRouter(prefix="/generated", tags=["behaviors"])

Key = Annotated[str, Path(pattern=r"^[0-9a-f]{64}$")]


@router.get("/{sha256}", openapi_extra=shapes(gives=Generated))
async def get_generated(request: Request, caller: Reader, sha256: Key) -> Response:
    """What was generated from the inputs with this hash. `value` is null if nothing was."""
    found = await services_of(request).db.read(newest, caller.team_id, sha256)
    return reply(Generated(value=found and found.value))


@router.put("/{sha256}", openapi_extra=shapes(takes=Generated, gives=Generated))
async def put_generated(request: Request, caller: Writer, sha256: Key, fresh: bool = False) -> Response:
    """Store a value, and get the one to use. Without `fresh`, one that is stored already stays."""
    body = await read_json(request, Generated)
    if body.value is None:
        raise Invalid('The body needs a "value" to store.')
    stored = await services_of(request).db.write(store, caller.team_id, sha256, body.value, fresh)
    return reply(Generated(value=stored.value))
