"""Whom an answer is for."""

from typing import NamedTuple

from starlette.requests import Request

from housecall_server.services import services_of


class Audience(NamedTuple):
    """Whose objects to show, and the address at which they reach the server."""

    team_id: str
    server_url: str


def audience_of(request: Request, team_id: str) -> Audience:
    return Audience(team_id, services_of(request).settings.public_url or str(request.base_url).rstrip("/"))
