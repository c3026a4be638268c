"""The person's side of the device flow: enter the code, see what it would allow, and approve or deny."""

from fastapi import Request, Response

from housecall_server.auth.keys import Caller
from housecall_server.auth.throttle import Rate, client_address, refund, spend
from housecall_server.errors import Gone, Invalid, NotFound, TooManyTries
from housecall_server.pages.forms import read_form
from housecall_server.pages.rendering import render
from housecall_server.pages.routing import page_router, refuse
from housecall_server.pages.visitors import SignedIn
from housecall_server.pairing import codes
from housecall_server.services import services_of

router = page_router()

# Whoever guessed a waiting code could attach somebody else's terminal to their own account.
WRONG_CODES = Rate("wrong codes", 10, 900)


@router.get("/device")
async def show_request(request: Request, person: SignedIn, code: str = "") -> Response:
    """Approves nothing, since any site can send a browser here."""
    if not code.strip():
        return render(request, "device_code.html", typed="", error=None)
    try:
        pending = await _look_up(request, person, code)
    except (NotFound, Gone, TooManyTries) as refusal:
        return refuse(request, refusal, "device_code.html", typed=code[:20])
    return render(
        request, "device_approval.html", pending=pending, elsewhere=pending.address != client_address(request)
    )


@router.post("/device")
async def answer_request(request: Request, person: SignedIn) -> Response:
    form = await read_form(request)
    code, decision = form.get("code", ""), form.get("decision")
    if decision not in ("approve", "deny"):
        raise Invalid("The form said neither Approve nor Deny. Go back, and press one of them.")
    try:
        await _look_up(request, person, code)
        decided = await services_of(request).db.write(codes.decide, person, code, approve=decision == "approve")
    except (NotFound, Gone, TooManyTries) as refusal:
        return refuse(request, refusal, "device_code.html", typed=code[:20])
    return render(request, "device_decided.html", asked=decided.request, approved=decision == "approve")


async def _look_up(request: Request, person: Caller, typed: str) -> codes.Pending:
    db, account = services_of(request).db, str(person.user_id)
    await spend(db, WRONG_CODES, account)
    pending = await db.read(codes.find_pending, person, typed)
    await db.write(refund, WRONG_CODES, account)
    return pending
