"""The page of one version of a stored suite."""

import asyncio
import shlex
from itertools import islice
from typing import Any

from fastapi import Request, Response
from sqlalchemy import Connection, select

from housecall.protocol.limits import MIB
from housecall.protocol.suite.cases import Case, StoredCases, load_cases
from housecall.protocol.text import as_text
from housecall_server.artifacts.blobs import Blobs, storage_failures
from housecall_server.dashboard.editing import show
from housecall_server.db.suite_tables import suite_sessions
from housecall_server.db.tables import runs
from housecall_server.pages.routing import page_router
from housecall_server.pages.visitors import SignedIn
from housecall_server.runs.views import WITH_RUNNER, show_rows
from housecall_server.services import services_of
from housecall_server.suites.store import list_versions, show_suite
from housecall_server.web.audience import audience_of

router = page_router()

_CASES_SHOWN = 20
_VERSIONS_SHOWN = 20
_RUNS_SHOWN = 10


@router.get("/suites/{suite_id}")
async def version_page(request: Request, caller: SignedIn, suite_id: str) -> Response:
    services, audience = services_of(request), audience_of(request, caller.team_id)
    stored = await services.db.read(show_suite, audience, suite_id)

    def read(db: Connection) -> dict[str, Any]:
        started = select(suite_sessions.c.session_id).where(suite_sessions.c.version_id == stored.id)
        newest = WITH_RUNNER.where(runs.c.session_id.in_(started)).order_by(runs.c.pk.desc()).limit(_RUNS_SHOWN)
        versions = list_versions(db, audience, stored.name, None, _VERSIONS_SHOWN)
        return {"runs": [run for _, run in show_rows(db, audience, newest)], "versions": versions}

    values = await services.db.read(read)
    named = stored.suite.cases
    cases = (
        await asyncio.to_thread(_first, services.blobs, caller.team_id, named) if isinstance(named, StoredCases) else []
    )
    pull = shlex.join(["housecall", "suites", "pull", stored.id if stored.name.startswith("-") else stored.reference])
    return show(request, "suite_version.html", stored=stored, cases=cases, pull=pull, as_text=as_text, **values)


def _first(blobs: Blobs, team_id: str, stored: StoredCases) -> list[Case]:
    """Those that lie whole within the start of the blob, however large it is."""
    with storage_failures():
        start = next(blobs.open(team_id, stored.sha256)[1])[: 2 * MIB]
    return list(islice(load_cases(start.rpartition(b"\n")[0]), _CASES_SHOWN))
