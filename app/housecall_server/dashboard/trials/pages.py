"""The page of one trial, its downloads, and the form to review a judge's verdict."""

import asyncio
from typing import Annotated, Any, NamedTuple

from fastapi import Query, Request, Response
from starlette.responses import RedirectResponse

from housecall.protocol.limits import KIB
from housecall.protocol.results.comparison import BaselineComparison
from housecall.protocol.results.runs import ReviewRequest
from housecall.protocol.results.trials import Outcome, TrialResult
from housecall.protocol.suite.files import TEXT, GeneratedFile
from housecall.wording import runs as wording
from housecall.wording import trials as grading
from housecall_server.core.blobs import Blobs
from housecall_server.core.errors import NotFound, Unavailable
from housecall_server.dashboard.shared.forms import query_text, read_form, read_text, validate_form
from housecall_server.dashboard.shared.rendering import render
from housecall_server.dashboard.shared.routing import page_router, require_role
from housecall_server.dashboard.shared.visitors import SignedIn
from housecall_server.dashboard.trials import preview, queries
from housecall_server.dashboard.trials.preview import collections_of, waterfall_of
from housecall_server.dashboard.trials.queries import find_trial
from housecall_server.runs.results.reviews import reviews_of_trial, save_review
from housecall_server.services import services_of
from housecall_server.web.addresses import link
from housecall_server.web.bodies import send_blob, send_image

# For each text file. One page shows up to 32 files.
_PREVIEW_BYTES = 8 * KIB


class FilePreview(NamedTuple):
    """A generated file. `text` is the start of a text file, and `cut` means that there is more."""

    file: GeneratedFile
    text: str | None = None
    cut: bool = False


async def previews_of(blobs: Blobs, team_id: str, result: TrialResult | None) -> list[FilePreview]:
    files = result.files if result else []
    return await asyncio.to_thread(lambda: [_preview(blobs, team_id, file) for file in files]) if files else []


def _preview(blobs: Blobs, team_id: str, file: GeneratedFile) -> FilePreview:
    if file.media_type != TEXT or file.not_stored or not file.size:
        return FilePreview(file)
    try:
        head = next(blobs.open(team_id, file.sha256)[1], b"")[:_PREVIEW_BYTES]
    except Unavailable:  # the rest of the page is still worth seeing
        return FilePreview(file)
    return FilePreview(file, head.decode("utf-8-sig", errors="replace"), len(head) < file.size)


async def send_file(request: Request, team_id: str, result: TrialResult, index: int, *, download: bool) -> Response:
    if not 0 <= index < len(result.stored_files) or (file := result.stored_files[index]).not_stored:
        raise NotFound("This trial has no such file. Go back to its page.")
    send = send_image if file.is_image and not download else send_blob
    return await send(request, team_id, file.sha256, file.name.rpartition("/")[2])


router = page_router()


@router.get("/runs/{run_id}/trials/{position}")
async def show_trial(
    request: Request,
    caller: SignedIn,
    run_id: str,
    position: int,
    outcome: Annotated[Outcome | None, Query()] = None,
    download: bool = False,
    world: bool = False,
    file: int | None = None,
    again: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
) -> Response:
    db = services_of(request).db
    if file is not None:
        result = TrialResult.model_validate_json(
            await db.read(queries.download, caller.team_id, run_id, position, again)
        )
        return await send_file(request, caller.team_id, result, file, download=download)
    if download:
        read = queries.download_world if world else queries.download
        body = await db.read(read, caller.team_id, run_id, position, again)
        # The run was found, so its id is one of ours and safe in a header.
        saved_as = f'attachment; filename="{run_id}-trial-{position}{"-world" * world}.json"'
        return Response(body, media_type="application/json", headers={"Content-Disposition": saved_as})
    trial = await db.read(queries.find_trial, caller.team_id, run_id, position, [outcome] if outcome else [], again)
    reviews = await db.read(reviews_of_trial, caller, trial.run.pk, position)
    generated = await previews_of(services_of(request).blobs, caller.team_id, trial.result)
    helpers: dict[str, Any] = {"previews": preview, "grading": grading, "wording": wording}
    helpers |= {"waterfall_of": waterfall_of, "collections_of": collections_of}
    regressions = BaselineComparison.model_validate(trial.run.baseline).kinds() if trial.run.baseline else {}
    helpers["regression"] = regressions.get(trial.case_id)
    return render(
        request,
        "trials/trial.html",
        trial=trial,
        reviews=reviews,
        generated=generated,
        only=outcome,
        again=again,
        **helpers,
    )


_LABELS = {"check": "Check", "agrees": "Verdict", "comment": "Comment"}
_ADVICE = {"check": "go back, and use the form under a judged check", "agrees": "go back, and press Agree or Override"}


@router.post("/runs/{run_id}/trials/{position}/reviews")
async def review_check(request: Request, caller: SignedIn, run_id: str, position: int) -> Response:
    db, form, only = services_of(request).db, await read_form(request), query_text(request, "outcome")
    require_role(caller, "member", "review the judge")
    trial = await db.read(find_trial, caller.team_id, run_id, position, [])
    typed = {"check": form.get("check"), "agrees": form.get("agrees"), "comment": read_text(form, "comment")}
    given = validate_form(ReviewRequest, {"case_id": trial.case_id, "repeat": trial.repeat, **typed}, _LABELS, _ADVICE)
    await db.write(save_review, caller, run_id, given)
    back = link(request, f"/runs/{run_id}/trials/{position}", outcome=only)
    return RedirectResponse(f"{back}#check-{given.check + 1}", 303)
