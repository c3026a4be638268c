"""Making, listing, expiring and revoking API keys."""

from fastapi import APIRouter, Request, Response

from housecall.protocol.results.runs import Page
from housecall.protocol.wire.people import ApiKey, CreatedKey, ExpiryRequest, KeyRequest
from housecall_server.auth import keyring
from housecall_server.auth.callers import Reader
from housecall_server.services import services_of
from housecall_server.web.bodies import read_json
from housecall_server.web.openapi import shapes
from housecall_server.web.parameters import PageSize
from housecall_server.web.replies import reply

router = APIRouter(prefix="/keys", tags=["keys"])


@router.get("", openapi_extra=shapes(gives=Page[ApiKey]))
async def list_keys(request: Request, caller: Reader, limit: PageSize = 100, cursor: str | None = None) -> Response:
    """For an admin, all of the team's keys; for anybody else, their own. Oldest first, and never a secret."""
    return reply(await services_of(request).db.read(keyring.list_keys, caller, cursor, limit))


@router.post("", openapi_extra=shapes(takes=KeyRequest, gives=CreatedKey))
async def create_key(request: Request, caller: Reader) -> Response:
    """A new key, with at most the role and the lifetime of the caller's."""
    body = await read_json(request, KeyRequest)
    return reply(await services_of(request).db.write(keyring.issue, caller, body))


@router.post("/{key_id}/expiry", openapi_extra=shapes(takes=ExpiryRequest, gives=ApiKey))
async def set_key_expiry(request: Request, caller: Reader, key_id: str) -> Response:
    """Set when a key that still works will expire: at the latest, when the caller's does."""
    body = await read_json(request, ExpiryRequest)
    return reply(await services_of(request).db.write(keyring.set_expiry, caller, key_id, body.expires_in))


@router.post("/{key_id}/revoke", openapi_extra=shapes(gives=ApiKey))
async def revoke_key(request: Request, caller: Reader, key_id: str) -> Response:
    """End a key now, with its streams, its runners and its unused links. Repeating this is harmless."""
    return reply(await services_of(request).db.write(keyring.revoke, caller, key_id))
