"""Listing, switching, adding and removing behaviors, and the settings with which they run."""

from fastapi import APIRouter, Request, Response

from housecall.protocol.wire.library import BehaviorChange, EvalSettings, NewBehavior, TeamBehavior, TeamBehaviors
from housecall_server.auth.callers import Reader, Writer
from housecall_server.behaviors import catalog, team_settings
from housecall_server.services import services_of
from housecall_server.web.bodies import read_json
from housecall_server.web.openapi import shapes
from housecall_server.web.replies import reply

router = APIRouter(tags=["behaviors"])


@router.get("/eval-behaviors", openapi_extra=shapes(gives=TeamBehaviors))
async def list_behaviors(request: Request, caller: Reader) -> Response:
    """The built-in behaviors, which are off until switched on, and then the team's own."""
    return reply(TeamBehaviors(behaviors=await services_of(request).db.read(catalog.list_behaviors, caller)))


@router.post("/eval-behaviors", openapi_extra=shapes(takes=NewBehavior, gives=TeamBehavior))
async def add_behavior(request: Request, caller: Writer) -> Response:
    """Add a behavior of the team's own. It is on, unless `enabled` says otherwise."""
    body = await read_json(request, NewBehavior)
    return reply(await services_of(request).db.write(catalog.add_behavior, caller, body))


@router.patch("/eval-behaviors/{behavior_id}", openapi_extra=shapes(takes=BehaviorChange, gives=TeamBehavior))
async def change_behavior(request: Request, caller: Writer, behavior_id: str) -> Response:
    """Switch a behavior on or off, or reword one of the team's own. Its name will do for its id."""
    body = await read_json(request, BehaviorChange)
    return reply(await services_of(request).db.write(catalog.change_behavior, caller, behavior_id, body))


@router.delete("/eval-behaviors/{behavior_id}", openapi_extra=shapes(gives=TeamBehavior))
async def remove_behavior(request: Request, caller: Writer, behavior_id: str) -> Response:
    """Remove one of the team's own behaviors. Its runs stay."""
    return reply(await services_of(request).db.write(catalog.remove_behavior, caller, behavior_id))


@router.get("/eval-settings", openapi_extra=shapes(gives=EvalSettings))
async def get_settings(request: Request, caller: Reader) -> Response:
    """The settings with which behaviors are run, with the defaults filled in."""
    return reply(await services_of(request).db.read(team_settings.read_settings, caller))


@router.patch("/eval-settings", openapi_extra=shapes(takes=EvalSettings, gives=EvalSettings))
async def change_settings(request: Request, caller: Writer) -> Response:
    """Change the settings that the body names. The others stay."""
    body = await read_json(request, EvalSettings)
    return reply(await services_of(request).db.write(team_settings.change_settings, caller, body))
