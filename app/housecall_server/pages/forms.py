"""Forms: each carries a token that only this browser's own pages could know."""

import hmac
from urllib.parse import parse_qsl

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request

from housecall.protocol.limits import KIB
from housecall_server.errors import Forbidden, Invalid
from housecall_server.pages.cookies import SIGN_IN, VISITOR, read_cookie
from housecall_server.web.bodies import Limit, read_body

Form = ImmutableMultiDict[str, str]

_LIMIT = Limit(64 * KIB, "a form", "Go back, and shorten what you typed.")
_MAX_FIELDS = 200


class ForgedForm(Forbidden):
    def __init__(self) -> None:
        super().__init__(
            "This form is out of date, or came from another site, so nothing was done. "
            "Go back, reload the page and try again. Cookies must be allowed."
        )


def browser_secret(request: Request) -> str | None:
    return read_cookie(request, SIGN_IN) or read_cookie(request, VISITOR)


def csrf_token(secret: str) -> str:
    return hmac.new(secret.encode(), b"form", "sha256").hexdigest()


def check_origin(request: Request) -> str:
    """Gives the browser's secret. Call it before a form's body is read."""
    secret = browser_secret(request)
    # Another port of this host can set our cookies, but cannot forge this header.
    if secret is None or request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise ForgedForm
    return secret


def check_token(secret: str, token: str) -> None:
    if not hmac.compare_digest(token.encode(errors="replace"), csrf_token(secret).encode()):
        raise ForgedForm


async def read_form(request: Request, limit: Limit = _LIMIT, max_fields: int = _MAX_FIELDS) -> Form:
    """The fields of a URL-encoded form that holds `{{ csrf_field }}`."""
    secret = check_origin(request)
    body = (await read_body(request, limit)).decode(errors="replace")
    try:
        fields = parse_qsl(body, keep_blank_values=True, max_num_fields=max_fields)
    except ValueError:
        raise Invalid(f"A form can have at most {max_fields} fields. Reload the page and try again.") from None
    form = Form(fields)
    check_token(secret, form.get("csrf", ""))
    if any("\0" in value for _, value in fields):
        raise Invalid("The form holds a NUL character. Go back and remove it.")
    return form
