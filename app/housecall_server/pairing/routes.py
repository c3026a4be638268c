"""The command's side of the device flow, as RFC 8628 words it."""

import math
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from starlette.responses import JSONResponse

from housecall.protocol.limits import KIB
from housecall.protocol.text import dump_json
from housecall.protocol.wire.devices import GRANT_TYPE, CodeReply, CodeRequest, LoggedOut, TokenReply, TokenRequest
from housecall_server.auth.callers import ReaderOrPairing
from housecall_server.auth.throttle import Rate, client_address, spend
from housecall_server.errors import Invalid
from housecall_server.pages.addresses import full_link
from housecall_server.pairing import codes, grants
from housecall_server.services import services_of
from housecall_server.web.bodies import Body, Limit, parse, read_body
from housecall_server.web.openapi import shapes
from housecall_server.web.replies import reply

router = APIRouter(prefix="/device", tags=["pairing"])

# Too low, and an office behind one address cannot set up. Too high, and a stranger can fill the table.
NEW_CODES = Rate("codes asked for from this address", 60, 600)

_LIMIT = Limit(16 * KIB, "a request of the device flow", "Send shorter fields.")
_FORM = "application/x-www-form-urlencoded"
_NO_STORE = {"Cache-Control": "no-store"}


def _form_or_json(takes: type[Body], gives: type[Any]) -> dict[str, Any]:
    extra = shapes(takes=takes, gives=gives)
    content = extra["requestBody"]["content"]
    content[_FORM] = content["application/json"]
    return extra


@router.post("/code", openapi_extra=_form_or_json(CodeRequest, CodeReply))
async def request_code(request: Request) -> Response:
    """Begin a login or a pairing. Needs no credential."""
    services, address = services_of(request), client_address(request)
    await spend(services.db, NEW_CODES, address)
    try:
        body = await _read(request, CodeRequest)
    except Invalid as error:
        return _error("invalid_request", str(error))
    if body.scope not in ("login", "pair"):
        return _error("invalid_scope", 'The scope must be "login" or "pair".')
    if body.scope == "login":
        # A key reaches past any one folder, so the page must not suggest otherwise.
        body.device_id = body.project_path = None
    elif body.device_id is None:
        return _error("invalid_request", 'The scope "pair" needs a device_id.')
    device_code, user_code = await services.db.write(codes.issue, body, address, services.settings)
    issued = CodeReply(
        device_code=device_code,
        user_code=user_code,
        verification_uri=full_link(request, "/device"),
        verification_uri_complete=full_link(request, "/device", code=user_code),
        expires_in=math.ceil(services.settings.pairing_seconds),
        interval=services.settings.pairing_poll_seconds,
        server_version=request.app.version,
    )
    return JSONResponse(issued.model_dump(), headers=_NO_STORE)


@router.post("/token", openapi_extra=_form_or_json(TokenRequest, TokenReply))
async def redeem_code(request: Request) -> Response:
    """Poll for the credential. Until it is granted, the answer is 400 with an `error` of RFC 8628."""
    services = services_of(request)
    try:
        body = await _read(request, TokenRequest)
    except Invalid as error:
        return _error("invalid_request", str(error))
    if body.grant_type != GRANT_TYPE:
        return _error("unsupported_grant_type", f"The grant_type must be {GRANT_TYPE}.")
    if not body.device_code:
        return _error("invalid_request", "Send the device_code that POST /api/v1/device/code gave.")
    granted = await services.db.write(grants.redeem, body.device_code, services.settings)
    if isinstance(granted, grants.NotGranted):
        return _error(*granted)
    return JSONResponse(granted.model_dump(), headers=_NO_STORE)


@router.post("/logout", openapi_extra=shapes(gives=LoggedOut))
async def log_out(request: Request, holder: ReaderOrPairing) -> Response:
    """Revoke the person's key, or the pairing, that this request is made with."""
    services = services_of(request)
    return reply(await services.db.write(grants.give_back, holder, services.settings))


async def _read(request: Request, model: type[Body]) -> Body:
    """Told apart by the body itself, since curl calls JSON a form unless it is told otherwise."""
    raw = await read_body(request, _LIMIT)
    if raw.lstrip().startswith((b"{", b"[")):
        return parse(raw, model)
    try:
        fields = parse_qsl(raw.decode().strip(), strict_parsing=True)
    except ValueError:
        raise Invalid("The body must be a URL-encoded form or a JSON object.") from None
    if len(dict(fields)) < len(fields):
        raise Invalid("A field is given twice. Send each once.")
    return parse(dump_json(dict(fields)), model)


def _error(code: str, description: str) -> Response:
    """With `detail` too, as every other refusal of the API has."""
    return JSONResponse({"error": code, "error_description": description, "detail": description}, 400, _NO_STORE)
