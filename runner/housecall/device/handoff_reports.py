"""A hand-off's runs and results, read with its lease tokens, since it may have no API key."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from housecall.device.records import Handoff
from housecall.device.runs import PAGE_RESULTS
from housecall.device.server import Refused, Server
from housecall.protocol.runs import Run, Status
from housecall.protocol.sessions import ClaimedRun, Reported
from housecall.protocol.suite import Gate
from housecall.stats.gate import decide
from housecall.stats.summary import summarize


@dataclass(frozen=True)
class Reports:
    """`server` has the runner's token."""

    server: Server
    handoff: Handoff

    async def run(self, claimed: ClaimedRun, session_id: str, target: str, since: datetime, *, ended: bool) -> Run:
        if page := await self._page(claimed.id, limit=1):
            return self.server.parse(page, Reported).run
        # Never leased to us, so it has no results. Only a cancel ends a claimed run in the queue.
        status: Status = "cancelled" if ended else "queued"
        summary = summarize([], cases=0, trials=0)
        return Run(
            **claimed.model_dump(),
            session_id=session_id,
            target=target,
            judge=None,
            status=status,
            attempt=0,
            error="The run was cancelled before it began." if ended else None,
            url=f"{self.server.url}/api/v1/eval-runs/{claimed.id}",
            summary=summary,
            gate=decide(Gate(), status, summary),
            local=True,
            created_at=since,
        )

    async def pages(
        self, run_id: str, limit: int = PAGE_RESULTS, outcome: str | None = None
    ) -> AsyncIterator[list[Any]]:
        cursor = None
        while page := await self._page(run_id, limit=limit, cursor=cursor, outcomes=[outcome] if outcome else []):
            results = self.server.parse_plain(page, "results")["results"]
            yield results["items"]
            if not (cursor := results["next_cursor"]):
                return

    async def _page(self, run_id: str, **query: Any) -> bytes | None:
        if not (token := self.handoff.leases.get(run_id)):
            return None
        path = f"/runner/evals/{quote(run_id, safe='')}/report"
        try:
            return await self.server.fetch("POST", path, {"lease_token": token, **query})
        except Refused as refusal:
            if refusal.status != 409:
                raise
            advice = f"See it with: housecall runs show {run_id}"
            raise Refused(409, f"Run {run_id} has since been leased to another process. {advice}") from None
