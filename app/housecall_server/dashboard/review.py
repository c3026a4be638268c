"""The form on a trial's page with which a member agrees with the judge or overrides it."""

from fastapi import Request, Response
from starlette.responses import RedirectResponse

from housecall.protocol.results.reviews import ReviewRequest
from housecall_server.dashboard.editing import checked, prose, require_role
from housecall_server.dashboard.queries import text_of
from housecall_server.dashboard.trial_queries import find_trial
from housecall_server.pages.addresses import link
from housecall_server.pages.forms import read_form
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.reviews.store import save_review
from housecall_server.services import services_of

router = page_router()

_LABELS = {"check": "Check", "agrees": "Verdict", "comment": "Comment"}
_ADVICE = {"check": "go back, and use the form under a judged check", "agrees": "go back, and press Agree or Override"}


@router.post("/runs/{run_id}/trials/{position}/reviews")
async def review_check(request: Request, caller: SignedIn, run_id: str, position: int) -> Response:
    db, form, only = services_of(request).db, await read_form(request), text_of(request, "outcome")
    require_role(caller, "member", "review the judge")
    trial = await db.read(find_trial, caller.team_id, run_id, position, [])
    typed = {"check": form.get("check"), "agrees": form.get("agrees"), "comment": prose(form, "comment")}
    given = checked(ReviewRequest, {"case_id": trial.case_id, "repeat": trial.repeat, **typed}, _LABELS, _ADVICE)
    await db.write(save_review, caller, run_id, given)
    back = link(request, f"/runs/{run_id}/trials/{position}", outcome=only)
    return RedirectResponse(f"{back}#check-{given.check + 1}", 303)
