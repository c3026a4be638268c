"""Work through a claimed session, and read its results with its lease tokens."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from housecall.client.runs import PAGE_RESULTS
from housecall.client.server import Refused, Server
from housecall.device.daemon.admission import Forbidden, Policy, Unprepared, admit_remote_run
from housecall.device.discovery.default_target import protocol_detector
from housecall.device.handoff.agent import Agent
from housecall.device.lease.job import Executable, Observer, RunFolders
from housecall.device.lease.lease import Lease
from housecall.device.lease.recorder import LeasedRun
from housecall.device.lease.runner import Runner
from housecall.device.local.records import Handoff, SessionRecord, SessionRecords
from housecall.device.local.sessions import NotReady, close_session, take_leases
from housecall.errors import HousecallError
from housecall.protocol.results.runs import Run, Status
from housecall.protocol.suite.spec import DEFAULT_RUN_NAME, Gate
from housecall.protocol.wire.sessions import ClaimedRun, Reported, Unfinished
from housecall.stats.gate import decide
from housecall.stats.summary import summarize
from housecall.system.project import device_redactor


@dataclass
class HandoffSession:
    """`server` has the runner's token. `open_runs` are those that had not ended when this process last knew."""

    server: Server
    record: SessionRecord
    handoff: Handoff
    agent: Agent
    home: Path
    env: Mapping[str, str]
    open_runs: Collection[str]
    _has_worked: bool = False

    async def work(self, observer: Observer, draining: asyncio.Event) -> bool:
        """Whether every run has ended. If not, or if this raises, the session can be resumed."""
        runner = Runner(self.server, self._folders, device_redactor(self.env, self.record.project), observer, draining)

        async def still_open(run_ids: Collection[str]) -> set[str]:
            # The server ends the stream when the last run has ended, however that came about.
            return await take_over(self.server) if runner.stream_error else set(run_ids)

        if self.open_runs:
            admit = partial(self._admit, observer.say)
            self.open_runs = await take_leases(runner, self.open_runs, admit, still_open, draining)
        if not self.open_runs:
            close_session(self.home, self._folders, self.record)
        return not self.open_runs

    async def runs(self) -> list[Run]:
        return [await self._run(claimed) for claimed in self.handoff.runs]

    async def _run(self, claimed: ClaimedRun) -> Run:
        if page := await self._page(claimed.id, limit=1):
            return self.server.parse(page, Reported).run
        # Never leased to us, so it has no results. Only a cancel ends a claimed run in the queue.
        ended = claimed.id not in self.open_runs
        status: Status = "cancelled" if ended else "queued"
        summary = summarize([], cases=0, trials=0)
        return Run(
            **claimed.model_dump(),
            session_id=self.record.id,
            target=self._label,
            judge=None,
            status=status,
            attempt=0,
            error="The run was cancelled before it began." if ended else None,
            url=f"{self.server.url}/api/v1/eval-runs/{claimed.id}",
            summary=summary,
            gate=decide(Gate(), status, summary),
            local=True,
            created_at=self.record.started_at,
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

    @property
    def _folders(self) -> RunFolders:
        # Apart from local runs, so that an id from a server can never name the folder of one.
        return RunFolders(self.home, "handoff")

    @property
    def _label(self) -> str:
        return self.agent.discovery.label or self.agent.name

    @asynccontextmanager
    async def _admit(self, say: Callable[[str], None], lease: Lease) -> AsyncIterator[Executable]:
        if lease.job.id not in self.record.runs:
            raise Forbidden("This runner executes only the runs that its token named.")
        self.handoff.leases[lease.job.id] = lease.job.lease_token
        SessionRecords(self.home).save(self.record)
        # "default" would tell a reader nothing, so such an agent goes by its label, unless the run asks for that name.
        asked = lease.job.spec.get("target")
        by_name = self.agent.name != DEFAULT_RUN_NAME or (isinstance(asked, dict) and asked.get("name"))
        offered = {self.agent.name if by_name else self._label: self.agent.target}
        policy = Policy(offered, self.handoff.allow_exec, sandbox=self.agent.sandbox)
        async with AsyncExitStack() as stack:
            try:
                admitted = admit_remote_run(lease, policy=policy, folder=self.record.project, env=self.env)
                work = await stack.enter_async_context(admitted)
            except Unprepared as error:
                # The token is spent, so a key that is missing must not cost its runs too.
                raise (HousecallError if self._has_worked else NotReady)(str(error)) from None
            self._has_worked = True
            if isinstance(work, LeasedRun) and work.spec.target == self.agent.target:
                work = replace(work, detect_protocol=protocol_detector(self.agent.given, work.project, say))
            yield work


async def take_over(server: Server) -> set[str]:
    """End any lease that an earlier process held, and give the runs that are left."""
    return {run.id for run in (await server.post("/runner/resume", None, Unfinished)).runs}
