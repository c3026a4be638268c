"""Saving, listing and removing model keys. No answer holds any part of one."""

from fastapi import APIRouter, Request, Response

from housecall.protocol.wire.providers import RemovedKey, SavedKey, SavedKeys, SaveKeyRequest
from housecall_server.auth.callers import Admin, Reader
from housecall_server.model_keys import store
from housecall_server.services import services_of
from housecall_server.web.bodies import read_json
from housecall_server.web.openapi import shapes
from housecall_server.web.replies import reply

router = APIRouter(prefix="/model-keys", tags=["model keys"])


@router.get("", openapi_extra=shapes(gives=SavedKeys))
async def list_model_keys(request: Request, caller: Reader) -> Response:
    """For which providers a key is saved, by whom and when."""
    services = services_of(request)
    return reply(SavedKeys(keys=await services.db.read(store.list_keys, caller, services.settings)))


@router.put("/{provider}", openapi_extra=shapes(takes=SaveKeyRequest, gives=SavedKey))
async def save_model_key(request: Request, caller: Admin, provider: str) -> Response:
    """Save the team's key for a provider. Whoever may run evals can obtain it, through a lease."""
    services = services_of(request)
    body = await read_json(request, SaveKeyRequest)
    return reply(await services.db.write(store.save_key, caller, provider, body.key, services.settings))


@router.delete("/{provider}", openapi_extra=shapes(gives=RemovedKey))
async def remove_model_key(request: Request, caller: Admin, provider: str) -> Response:
    """Remove the team's key for a provider. Repeating this is harmless."""
    return reply(RemovedKey(removed=await services_of(request).db.write(store.remove_key, caller, provider)))
