"""What every page route gets: the Host check, security headers, the role check, and errors shown as pages."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from sqlalchemy.exc import InterfaceError, OperationalError

from housecall.protocol.wire.people import Role
from housecall_server.core.errors import Forbidden, Invalid, Refusal
from housecall_server.core.validation import describe_faults
from housecall_server.dashboard.shared.rendering import render
from housecall_server.dashboard.shared.visitors import SignInNeeded
from housecall_server.identity.keys import Caller
from housecall_server.web.addresses import check_host, current_path, redirect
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
                # A redirect cannot resend a form, so a POST returns to the home page.
                back = current_path(request) if request.method == "GET" else "/"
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


def refuse(request: Request, refusal: Refusal, template: str = "shared/refusal.html", **values: Any) -> Response:
    """Render an error page with the refusal's status, and its message as `error`. Pass a template to reshow a form."""
    heading = _HEADINGS.get(refusal.status, "That did not work")
    response = render(request, template, status=refusal.status, **{"heading": heading, "error": str(refusal)} | values)
    response.headers.update(refusal.headers)
    return response


PAGE_SIZE = 50


def require_role(caller: Caller, role: Role, action: str) -> None:
    if not caller.is_at_least(role):
        who = "an admin" if role == "admin" else "a member or an admin"
        raise Forbidden(f"Only {who} can {action}, and you are a {caller.role}. Ask an admin of the team.")


def show(request: Request, template: str, refusal: Refusal | None = None, **values: Any) -> Response:
    """Render a form's page, with `error`, `typed` (the refused form) and `done` (the action that just succeeded)."""
    values = {"typed": {}, "done": request.query_params.get("done")} | values
    if refusal:
        return refuse(request, refusal, template, **values | {"done": None})
    return render(request, template, error=None, **values)
