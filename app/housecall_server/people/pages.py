"""The pages by which a person gets in and out."""

from fastapi import Request, Response

from housecall_server.auth import sign_ins
from housecall_server.auth.throttle import client_address
from housecall_server.db.database import Record
from housecall_server.errors import Conflict, Invalid, TooManyTries
from housecall_server.pages.addresses import confined, redirect
from housecall_server.pages.cookies import SIGN_IN, read_cookie, set_cookie
from housecall_server.pages.forms import Form, read_form
from housecall_server.pages.rendering import render
from housecall_server.pages.routing import page_router, refuse
from housecall_server.pages.visitors import SignedIn, Visitor
from housecall_server.people import accounts, links, passwords, signing_in, welcome
from housecall_server.people.fields import read_email, read_name
from housecall_server.people.resetting import NewPassword
from housecall_server.services import Services, services_of

router = page_router()


@router.get("/sign-in")
async def sign_in_form(request: Request, visitor: Visitor, next: str | None = None) -> Response:
    if visitor:
        return redirect(request, confined(next))
    if not await services_of(request).db.read(accounts.anybody_exists):
        return render(request, "nobody_yet.html")
    return render(request, "sign_in.html", next=confined(next), email="", error=None)


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    form = await read_form(request)
    email, onward = form.get("email", ""), confined(form.get("next"))
    try:
        token = await signing_in.sign_in(services_of(request), email, form.get("password", ""), client_address(request))
    except (signing_in.WrongPassword, TooManyTries) as refusal:
        return refuse(request, refusal, "sign_in.html", next=onward, email=email)
    return await enter(request, token, onward)


@router.post("/sign-out")
async def sign_out(request: Request, caller: SignedIn) -> Response:
    await read_form(request)
    await services_of(request).db.write(signing_in.sign_out, caller, read_cookie(request, SIGN_IN) or "")
    response = redirect(request, "/sign-in")
    set_cookie(request, response, SIGN_IN, "", 0)
    return response


@router.get(links.PATH + "{token}")
async def welcome_form(request: Request, _: Visitor, token: str) -> Response:
    db = services_of(request).db
    offer = await db.read(welcome.find_link, token)
    ending = await db.read(welcome.ending_with, offer)
    return render(request, "welcome.html", offer=offer, ending=ending, typed=Form(), error=None, rules=passwords)


@router.post(links.PATH + "{token}")
async def use_link(request: Request, _: Visitor, token: str) -> Response:
    services = services_of(request)
    # Before the form, so that sending it twice says that the link was used.
    offer = await services.db.read(welcome.find_link, token)
    form = await read_form(request)
    try:
        person = await _newcomer(services, offer, form)
        cookie = await services.db.write(welcome.redeem, token, person, services.settings)
    except (Invalid, Conflict) as refusal:
        ending = await services.db.read(welcome.ending_with, offer)
        return refuse(request, refusal, "welcome.html", offer=offer, ending=ending, typed=form, rules=passwords)
    return await enter(request, cookie, "/")


async def _newcomer(services: Services, offer: Record, form: Form) -> welcome.Newcomer:
    name = "" if offer.purpose == "reset" else read_name(form.get("name", ""))
    email = offer.email or read_email(form.get("email", ""))
    password = form.get("password", "")
    passwords.check_rules(password, email)
    if form.get("again") != password:
        raise Invalid("The two passwords differ. Type the same one in both fields.")
    password_hash = await passwords.hash_password(services, password)
    return welcome.Newcomer(email, name, NewPassword(password_hash, form.getlist("keep")))


async def enter(request: Request, token: str, path: str) -> Response:
    services = services_of(request)
    if earlier := read_cookie(request, SIGN_IN):
        await services.db.write(sign_ins.end, earlier)
    response = redirect(request, path)
    set_cookie(request, response, SIGN_IN, token, services.settings.sign_in_seconds)
    return response
