"""Work through a claimed session whose runs the server wrote. They are foreign work, under the trust policy."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from housecall.device.assignment import Assignment
from housecall.device.discovery.targeting import recogniser
from housecall.device.execution import Executable
from housecall.device.foreign import admit_foreign
from housecall.device.handoff_agent import Agent
from housecall.device.handoff_reports import Reports
from housecall.device.lease import Lease
from housecall.device.observer import Observer
from housecall.device.records import Handoff, Records, SessionRecord
from housecall.device.runner import Runner
from housecall.device.runs import PAGE_RESULTS
from housecall.device.scratch import Scratch
from housecall.device.server import Server
from housecall.device.sessions import NotReady, take_leases, tidy_up
from housecall.device.trust import Forbidden, Policy, Unprepared
from housecall.engine.known_secrets import device_redactor
from housecall.errors import HousecallError
from housecall.protocol.runs import Run
from housecall.protocol.sessions import Unfinished
from housecall.protocol.suite import DEFAULT_RUN_NAME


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
        runner = Runner(self.server, self._scratch, device_redactor(self.env, self.record.project), observer, draining)

        async def still_open(run_ids: Collection[str]) -> set[str]:
            # The server ends the stream when the last run has ended, however that came about.
            return await take_over(self.server) if runner.deafness else set(run_ids)

        if self.open_runs:
            admit = partial(self._admit, observer.say)
            self.open_runs = await take_leases(runner, self.open_runs, admit, still_open, draining)
        if not self.open_runs:
            tidy_up(self.home, self._scratch, self.record)
        return not self.open_runs

    async def runs(self) -> list[Run]:
        reports, known = Reports(self.server, self.handoff), (self.record.id, self._label, self.record.started_at)
        return [await reports.run(run, *known, ended=run.id not in self.open_runs) for run in self.handoff.runs]

    def pages(self, run_id: str, limit: int = PAGE_RESULTS, outcome: str | None = None) -> AsyncIterator[list[Any]]:
        return Reports(self.server, self.handoff).pages(run_id, limit, outcome)

    @property
    def _scratch(self) -> Scratch:
        # Apart from local runs, so that an id from a server can never name the folder of one.
        return Scratch(self.home, "handoff")

    @property
    def _label(self) -> str:
        return self.agent.discovery.label or self.agent.name

    @asynccontextmanager
    async def _admit(self, say: Callable[[str], None], lease: Lease) -> AsyncIterator[Executable]:
        if lease.job.id not in self.record.runs:
            raise Forbidden("This runner executes only the runs that its token named.")
        self.handoff.leases[lease.job.id] = lease.job.lease_token
        Records(self.home).save(self.record)
        # "default" would tell a reader nothing, so such an agent goes by its label, unless the run asks for that name.
        asked = lease.job.spec.get("target")
        by_name = self.agent.name != DEFAULT_RUN_NAME or (isinstance(asked, dict) and asked.get("name"))
        offered = {self.agent.name if by_name else self._label: self.agent.target}
        policy = Policy(offered, self.handoff.allow_exec, sandbox=self.agent.sandbox)
        async with AsyncExitStack() as stack:
            try:
                admitted = admit_foreign(lease, policy=policy, project=self.record.project, env=self.env)
                work = await stack.enter_async_context(admitted)
            except Unprepared as error:
                # The token is spent, so a key that is missing must not cost its runs too.
                raise (HousecallError if self._has_worked else NotReady)(str(error)) from None
            self._has_worked = True
            if isinstance(work, Assignment) and work.spec.target == self.agent.target:
                work = replace(work, recognise=recogniser(self.agent.given, work.rig.site, say))
            yield work


async def take_over(server: Server) -> set[str]:
    """End any lease that an earlier process held, and give the runs that are left."""
    return {run.id for run in (await server.post("/runner/resume", None, Unfinished)).runs}
