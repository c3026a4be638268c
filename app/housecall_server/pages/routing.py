"""What every page route gets: the Host check, the security headers, and refusals shown as pages."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from sqlalchemy.exc import InterfaceError, OperationalError

from housecall_server.errors import Invalid, Refusal
from housecall_server.pages.addresses import check_host, here, redirect
from housecall_server.pages.rendering import render
from housecall_server.pages.visitors import SignInNeeded
from housecall_server.web.bodies import describe_faults
from housecall_server.web.failures import database_outage

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # A one-time link has its token in the address.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_HEADINGS = {403: "Not allowed", 404: "Not found", 410: "This link no longer works", 429: "Too many tries"}


class PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def serve(request: Request) -> Response:
            try:
                check_host(request)
                response = await handle(request)
            except SignInNeeded:
                # A form cannot be sent again by a redirect.
                back = here(request) if request.method == "GET" else "/"
                response = redirect(request, "/sign-in", next=None if back == "/" else back)
            except RequestValidationError as error:
                response = refuse(request, Invalid(f"This address is not valid. {describe_faults(error.errors())}"))
            except Refusal as refusal:
                response = refuse(request, refusal)
            except (OperationalError, InterfaceError) as error:
                response = refuse(request, database_outage(error))
            response.headers.update(_HEADERS)
            return response

        return serve


def page_router() -> APIRouter:
    return APIRouter(route_class=PageRoute, include_in_schema=False)


def refuse(request: Request, refusal: Refusal, template: str = "refusal.html", **values: Any) -> Response:
    """A page with the refusal's status and headers, and its message as `error`. Name a form to show that again."""
    heading = _HEADINGS.get(refusal.status, "That did not work")
    response = render(request, template, status=refusal.status, **{"heading": heading, "error": str(refusal)} | values)
    response.headers.update(refusal.headers)
    return response
