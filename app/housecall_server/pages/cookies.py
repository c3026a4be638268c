"""The two cookies: one for a sign-in, and one that ties forms to a browser that has none."""

from starlette.requests import Request
from starlette.responses import Response

from housecall_server.pages.addresses import is_https, prefix_of

SIGN_IN = "housecall_sign_in"
VISITOR = "housecall_visitor"


def read_cookie(request: Request, name: str) -> str | None:
    return request.cookies.get(_full_name(request, name)) or None


def set_cookie(request: Request, response: Response, name: str, value: str, seconds: float | None = None) -> None:
    """Without `seconds` it lasts until the browser closes, and with 0 it is removed."""
    # Lax, not Strict, so that a link to a run in a chat or a CI log opens signed in.
    response.set_cookie(
        _full_name(request, name),
        value,
        max_age=None if seconds is None else round(seconds),
        path=prefix_of(request) or "/",
        secure=is_https(request),
        httponly=True,
        samesite="lax",
    )


def _full_name(request: Request, name: str) -> str:
    if not is_https(request):
        return name
    # With __Host-, a browser lets no sibling domain set it. But it must then go to every program on the host.
    return f"__Secure-{name}" if prefix_of(request) else f"__Host-{name}"
