"""The person's side of the device flow: enter the code, see what it would allow, and approve or deny."""

from fastapi import Request, Response

from housecall_server.core.errors import Gone, Invalid, NotFound, TooManyTries
from housecall_server.dashboard.shared.forms import read_form
from housecall_server.dashboard.shared.rendering import render
from housecall_server.dashboard.shared.routing import page_router, refuse
from housecall_server.dashboard.shared.visitors import SignedIn
from housecall_server.identity.keys import Caller
from housecall_server.identity.rate_limits import RateLimit, refund, spend
from housecall_server.people import device_flow
from housecall_server.services import services_of
from housecall_server.web.addresses import client_address

router = page_router()

# Whoever guessed a waiting code could attach somebody else's terminal to their own account.
WRONG_CODES = RateLimit("wrong codes", 10, 900)


@router.get("/device")
async def show_request(request: Request, person: SignedIn, code: str = "") -> Response:
    """Approves nothing, since any site can send a browser here."""
    if not code.strip():
        return render(request, "sign_in/device_code.html", typed="", error=None)
    try:
        pending = await _look_up(request, person, code)
    except (NotFound, Gone, TooManyTries) as refusal:
        return refuse(request, refusal, "sign_in/device_code.html", typed=code[:20])
    return render(
        request, "sign_in/device_approval.html", pending=pending, elsewhere=pending.address != client_address(request)
    )


@router.post("/device")
async def answer_request(request: Request, person: SignedIn) -> Response:
    form = await read_form(request)
    code, decision = form.get("code", ""), form.get("decision")
    if decision not in ("approve", "deny"):
        raise Invalid("The form said neither Approve nor Deny. Go back, and press one of them.")
    try:
        await _look_up(request, person, code)
        decided = await services_of(request).db.write(device_flow.decide, person, code, approve=decision == "approve")
    except (NotFound, Gone, TooManyTries) as refusal:
        return refuse(request, refusal, "sign_in/device_code.html", typed=code[:20])
    return render(request, "sign_in/device_decided.html", asked=decided.request, approved=decision == "approve")


async def _look_up(request: Request, person: Caller, typed: str) -> device_flow.PendingCode:
    db, account = services_of(request).db, str(person.user_id)
    await spend(db, WRONG_CODES, account)
    pending = await db.read(device_flow.find_pending, person, typed)
    await db.write(refund, WRONG_CODES, account)
    return pending
