"""Route parameters that say who is at the browser."""

from typing import Annotated

from fastapi import Depends, Request

from housecall_server.auth import sign_ins
from housecall_server.auth.keys import Caller
from housecall_server.pages.cookies import SIGN_IN, read_cookie
from housecall_server.services import services_of


class SignInNeeded(Exception):
    """Becomes a redirect to the sign-in page."""


async def _visitor(request: Request) -> Caller | None:
    token = read_cookie(request, SIGN_IN)
    caller = await services_of(request).db.read(sign_ins.find_by_token, token) if token else None
    request.state.visitor = caller
    return caller


async def _signed_in(caller: Annotated[Caller | None, Depends(_visitor)]) -> Caller:
    if caller is None:
        raise SignInNeeded
    return caller


Visitor = Annotated[Caller | None, Depends(_visitor)]
SignedIn = Annotated[Caller, Depends(_signed_in)]
