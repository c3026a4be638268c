"""The page of one trial, and its downloads."""

from typing import Annotated, Any

from fastapi import Query, Request, Response

from housecall.protocol.results.comparison import BaselineComparison
from housecall.protocol.results.trials import Outcome, TrialResult
from housecall.wording import checks as grading
from housecall.wording import diffs
from housecall.wording import runs as wording
from housecall_server.dashboard import trial_files, trial_preview, trial_queries
from housecall_server.dashboard.trial_waterfall import waterfall_of
from housecall_server.dashboard.trial_world import collections_of
from housecall_server.pages.rendering import render
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.reviews.store import reviews_of_trial
from housecall_server.services import services_of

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
            await db.read(trial_queries.download, caller.team_id, run_id, position, again)
        )
        return await trial_files.send_file(request, caller.team_id, result, file, download=download)
    if download:
        read = trial_queries.download_world if world else trial_queries.download
        body = await db.read(read, caller.team_id, run_id, position, again)
        # The run was found, so its id is one of ours and safe in a header.
        saved_as = f'attachment; filename="{run_id}-trial-{position}{"-world" * world}.json"'
        return Response(body, media_type="application/json", headers={"Content-Disposition": saved_as})
    trial = await db.read(
        trial_queries.find_trial, caller.team_id, run_id, position, [outcome] if outcome else [], again
    )
    reviews = await db.read(reviews_of_trial, caller, trial.run.pk, position)
    generated = await trial_files.previews_of(services_of(request).blobs, caller.team_id, trial.result)
    helpers: dict[str, Any] = {"previews": trial_preview, "grading": grading, "diffs": diffs, "wording": wording}
    helpers |= {"waterfall_of": waterfall_of, "collections_of": collections_of}
    regressions = BaselineComparison.model_validate(trial.run.baseline).kinds() if trial.run.baseline else {}
    helpers["regression"] = regressions.get(trial.case_id)
    return render(
        request, "trial.html", trial=trial, reviews=reviews, generated=generated, only=outcome, again=again, **helpers
    )
