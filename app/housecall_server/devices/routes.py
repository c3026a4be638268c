"""The team's devices, and how a runner registers."""

from fastapi import APIRouter, Request, Response

from housecall.protocol.results.runs import Page
from housecall.protocol.wire.admin import KnownDevice
from housecall.protocol.wire.devices import RegisterRequest, RunnerIdentity
from housecall.protocol.wire.people import Credential, KeepRequest
from housecall_server.auth.callers import Reader, Writer, WriterOrPairing
from housecall_server.devices.enrolment import enrol, list_credentials, revoke
from housecall_server.devices.views import list_devices, show_device
from housecall_server.errors import Invalid
from housecall_server.services import services_of
from housecall_server.web.bodies import read_json
from housecall_server.web.openapi import shapes
from housecall_server.web.parameters import PageSize, read_position
from housecall_server.web.replies import reply

router = APIRouter(tags=["runners"])


@router.post("/runners", openapi_extra=shapes(takes=RegisterRequest, gives=RunnerIdentity))
async def register_runner(request: Request, by: WriterOrPairing) -> Response:
    """Register the device's one daemon, in place of any earlier one. Takes a key, or the device's pairing."""
    body = await read_json(request, RegisterRequest)
    if len({target.name for target in body.targets}) < len(body.targets):
        raise Invalid("Two of the offered targets have the same name. Offer each name once.")
    services = services_of(request)
    return reply(await services.db.write(enrol, by, body, services.settings))


@router.get("/devices", openapi_extra=shapes(gives=Page[KnownDevice]))
async def get_devices(request: Request, caller: Reader, limit: PageSize = 100, cursor: str | None = None) -> Response:
    """The team's devices: whose each is, whether it is online, and what its daemon offers."""
    return reply(await services_of(request).db.read(list_devices, caller.team_id, read_position(cursor), limit))


# A device chooses its own id, which may hold a slash.
@router.get("/devices/{device_id:path}/credentials", openapi_extra=shapes(gives=Page[Credential]))
async def get_device_credentials(request: Request, caller: Writer, device_id: str) -> Response:
    """The keys and the other pairings of the device's machine, which revoking it would end."""
    return reply(Page[Credential](items=await services_of(request).db.read(list_credentials, caller, device_id)))


@router.post(
    "/devices/{device_id:path}/revoke", openapi_extra=shapes(takes=KeepRequest, optional=True, gives=KnownDevice)
)
async def revoke_device(request: Request, caller: Writer, device_id: str) -> Response:
    """End the device's pairing, its runners and its machine's credentials, and requeue its run. The body is optional.

    For its owner or an admin.
    """
    services, body = services_of(request), await read_json(request, KeepRequest)
    await services.db.write(revoke, caller, device_id, body.keep, services.settings)
    return reply(await services.db.read(show_device, caller.team_id, device_id))
