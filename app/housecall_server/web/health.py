"""Whether the process lives, and whether it can do its work."""

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection, select

from housecall.protocol.base import Envelope
from housecall_server.db.tables import teams
from housecall_server.errors import Unavailable
from housecall_server.services import services_of
from housecall_server.web.openapi import shapes
from housecall_server.web.replies import reply

router = APIRouter(tags=["health"])


class Health(Envelope):
    status: str
    version: str


@router.get("/healthz", openapi_extra=shapes(gives=Health))
async def healthz(request: Request) -> Response:
    """The process is up."""
    return reply(Health(status="ok", version=request.app.version))


@router.get("/readyz", openapi_extra=shapes(gives=Health))
async def readyz(request: Request) -> Response:
    """The database and the blob store answer, and the background loops work. Otherwise 503."""
    services = services_of(request)
    await services.db.read(_touch)
    await services.blobs.check()
    for loop in services.loops:
        if loop.failing:
            raise Unavailable(f"The {loop.name} is failing. The server's log has the cause.")
    return reply(Health(status="ready", version=request.app.version))


def _touch(db: Connection) -> None:
    db.execute(select(teams.c.id).limit(1)).all()
