"""The link of `housecall view`, which signs a browser in as the API key that made it."""

import time

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection, delete, select

from housecall.protocol.wire.people import ViewLink
from housecall_server.audit.log import record
from housecall_server.auth import sign_ins, tokens
from housecall_server.auth.callers import Reader
from housecall_server.auth.keys import KEYS, Caller, caller_of, why_dead
from housecall_server.db.people_tables import one_time_links
from housecall_server.db.tables import api_keys
from housecall_server.errors import Gone
from housecall_server.pages.addresses import confined, full_link, redirect
from housecall_server.pages.forms import read_form
from housecall_server.pages.rendering import render
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import Visitor
from housecall_server.people import accounts, links
from housecall_server.people.pages import enter
from housecall_server.services import services_of
from housecall_server.web.openapi import shapes
from housecall_server.web.replies import reply

api = APIRouter(tags=["people"])
pages = page_router()

_PATH = "/view/"


class SpentLink(Gone):
    def __init__(self) -> None:
        super().__init__("It works once, for five minutes, and only while its key does. For another: housecall view")


@api.post("/view-links", openapi_extra=shapes(gives=ViewLink))
async def make_view_link(request: Request, caller: Reader) -> Response:
    """A link that works once, for five minutes. The browser gets this key's role, and loses it when the key ends."""
    made = await services_of(request).db.write(links.offer_view, caller, full_link(request, _PATH))
    return reply(ViewLink(url=made.url, expires_at=made.expires_at))


@pages.api_route(_PATH + "{token}", methods=["GET", "POST"])
async def open_view_link(request: Request, visitor: Visitor, token: str) -> Response:
    """Any site can send a browser here, so one that is signed in changes its account only by the form."""
    services, onward = services_of(request), confined(request.query_params.get("next"))
    if request.method == "POST":
        await read_form(request)
    elif visitor:
        try:
            maker, team = await services.db.read(_offer, token)
            if maker.team_id != visitor.team_id or not visitor.is_at_least(maker.role):
                return render(request, "switch_account.html", maker=maker, team=team, onward=onward)
            await services.db.write(_use_up, token)
        except SpentLink:
            pass  # as a rule this very browser used it, and the page is all that is wanted
        return redirect(request, onward)
    return await enter(request, await services.db.write(_redeem, token, services.settings.sign_in_seconds), onward)


def _maker(db: Connection, token: str) -> Caller:
    link = one_time_links.c
    this = (link.token_hash == tokens.digest(token)) & (link.purpose == "view") & (link.expires_at > time.time())
    key = db.execute(KEYS.where(api_keys.c.id.in_(select(link.made_by_key_id).where(this)))).first()
    if key is None or why_dead(key):
        raise SpentLink
    return caller_of(key)


def _offer(db: Connection, token: str) -> tuple[Caller, str]:
    maker = _maker(db, token)
    return maker, accounts.team_name(db, maker.team_id)


def _use_up(db: Connection, token: str) -> Caller:
    maker = _maker(db, token)
    # Of two uses at once, only one deletes it.
    if not db.execute(delete(one_time_links).where(one_time_links.c.token_hash == tokens.digest(token))).rowcount:
        raise SpentLink
    return maker


def _redeem(db: Connection, token: str, seconds: float) -> str:
    maker = _use_up(db, token)
    assert maker.key_id
    record(db, maker, "key.sign_in", maker.key_id, "with a view link")
    return sign_ins.start_for_key(db, maker.key_id, seconds)
