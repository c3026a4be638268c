"""Whether the process lives, and whether it can do its work."""

import asyncio
from collections.abc import Awaitable

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from housecall.protocol.base import WireModel
from housecall_server.db.schema import HEAD
from housecall_server.errors import Unavailable
from housecall_server.services import Services, services_of
from housecall_server.web.openapi import shapes
from housecall_server.web.replies import reply

router = APIRouter(tags=["health"])

# Too low, and a busy server is taken out of service. Too high, and a probe gives up before it learns the reason.
PROBE_SECONDS = 5.0


class Health(WireModel):
    status: str
    version: str


@router.get("/healthz", openapi_extra=shapes(gives=Health))
async def healthz(request: Request) -> Response:
    """The process is up."""
    return reply(Health(status="ok", version=request.app.version))


@router.get("/readyz", openapi_extra=shapes(gives=Health))
async def readyz(request: Request) -> Response:
    """The database, its schema, the blob store and the background loops work, and no stop has begun. Otherwise 503."""
    state = request.app.state
    if state.stopping:
        raise Unavailable("The server is stopping. Use another, or try again shortly.")
    # Anybody may ask, so those who ask at once share one look.
    if state.probe is None or state.probe.done():
        state.probe = asyncio.create_task(_faults(services_of(request)))
    if faults := await asyncio.shield(state.probe):
        raise Unavailable(" ".join(faults))
    return reply(Health(status="ready", version=request.app.version))


async def _faults(services: Services) -> list[str]:
    faults = await asyncio.gather(
        _fault_of("database", _check_database(services)), _fault_of("file storage", services.blobs.check())
    )
    loops = [f"The {loop.name} is failing. The server's log has the cause." for loop in services.loops if loop.failing]
    return [fault for fault in (*faults, *loops) if fault]


async def _fault_of(part: str, check: Awaitable[None]) -> str | None:
    try:
        await asyncio.wait_for(check, PROBE_SECONDS)
    except TimeoutError:
        return f"The {part} did not answer within {PROBE_SECONDS:g} s."
    except DBAPIError:
        return f"The server cannot use its {part} just now."
    except Unavailable as refusal:
        return str(refusal)
    return None


async def _check_database(services: Services) -> None:
    if (found := await services.db.read(_revision)) != HEAD:
        raise Unavailable(
            f"The database is now at schema {found}, and this server knows {HEAD}. "
            "Restart it with the version of Housecall that changed the database."
        )
    await services.db.check()


def _revision(db: Connection) -> str | None:
    return db.execute(text("SELECT version_num FROM alembic_version")).scalar()
