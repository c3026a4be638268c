"""Turn a template into a page. Jinja is imported on first use, since every local run starts a server."""

from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from housecall_server.auth import tokens
from housecall_server.pages.addresses import link
from housecall_server.pages.assets import asset_link
from housecall_server.pages.cookies import VISITOR, set_cookie
from housecall_server.pages.forms import browser_secret, csrf_token

if TYPE_CHECKING:
    from jinja2 import Environment


def render(request: Request, template: str, *, status: int = 200, **values: Any) -> Response:
    """Every template also gets `link(path, **query)`, `asset(name)`, `csrf_field`, and `visitor` (a Caller or None)."""
    from markupsafe import Markup

    known = browser_secret(request)
    secret = known or tokens.new_token("")
    shared = {
        "link": partial(link, request),
        "asset": partial(asset_link, request),
        "csrf_field": Markup('<input type="hidden" name="csrf" value="{}">').format(csrf_token(secret)),
        "visitor": getattr(request.state, "visitor", None),
    }
    response = HTMLResponse(_environment().get_template(template).render(shared | values), status)
    if not known:
        set_cookie(request, response, VISITOR, secret)
    return response


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    from housecall_server.pages.filters import FILTERS, spelled_out

    # A feature keeps its templates in its own folder.
    folders = sorted(Path(__file__).parents[1].glob("*/templates"))
    environment = Environment(
        loader=FileSystemLoader(folders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=spelled_out,
    )
    environment.filters.update(FILTERS)
    return environment
