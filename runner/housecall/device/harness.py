"""Executes a leased run with the real assert-ai. Its files are all that goes back: the server reads the results."""

import asyncio
import platform
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from housecall.device.execution import Job, Unfinished
from housecall.device.harness_trust import read_harness_job
from housecall.device.harness_uploads import HarnessUploads
from housecall.device.lease import Lease
from housecall.device.saved_keys import with_key_problems
from housecall.device.trust import Policy, Unprepared
from housecall.device.uploads import syncing
from housecall.engine.folders import TRIALS
from housecall.engine.rig import Rig, open_rig, open_site
from housecall.engine.trials import NOT_REACHED
from housecall.errors import HousecallError, UsageError
from housecall.harness.adapter import Adapter, open_adapter
from housecall.harness.conversations import Conversations, Limits
from housecall.harness.folder import Folder
from housecall.harness.install import Install, find_install
from housecall.harness.process import run_harness, stall_seconds
from housecall.harness.progress import Gauge
from housecall.harness.variables import Wiring, wire
from housecall.processes.sandbox import UNCONFINED
from housecall.protocol.assert_ai import HarnessSpec
from housecall.protocol.suite import RunSpec
from housecall.protocol.targets import NamedTarget
from housecall.reports.wording import count, doing, run_title
from housecall.targets.base import AgentUnreachable
from housecall.waiting import running, stop

# As often as the lease's heartbeat. Lower sends whole files more often; higher shows a run that seems stuck.
_BEAT_SECONDS = 2.0


@asynccontextmanager
async def admit_harness(
    lease: Lease, *, policy: Policy, project: Path, env: Mapping[str, str]
) -> AsyncIterator["HarnessAssignment"]:
    """Raises UsageError to refuse, before anything is written or spent."""
    spec = read_harness_job(lease.job, policy)
    name = policy.name_of(NamedTarget(name=lease.job.target))
    agent = RunSpec.model_construct(suite=spec.suite, target=policy.offered[name])
    agent = policy.with_sandbox(agent)
    async with open_site(project, env, lease.job.env) as site, open_rig(site, project) as rig:
        # Of an offered target only the name leaves the device, also in errors.
        site.redact.rename(agent.target.describe(), name)
        try:
            stall_seconds(env)
            install = await find_install(project, env)
            wiring = wire(spec.model_names, site.settings)
            await rig.prepare(agent)
        except UsageError as error:
            lacking = with_key_problems(error, lease.job, agent.target)
            raise Unprepared(site.redact(f"On the device {platform.node()}: {lacking}")) from None
        yield HarnessAssignment(spec, agent, rig, install, wiring)


_CALLS_UNSEEN = (
    "The agent's tool calls were not visible, so assert-ai has judged only what it said. "
    'To have its actions judged too, have every reply list its calls under "events".'
)


@dataclass(frozen=True)
class HarnessAssignment:
    """`agent` is a run without cases, which holds the target and the time for one answer."""

    spec: HarnessSpec
    agent: RunSpec
    rig: Rig
    install: Install
    wiring: Wiring

    async def execute(self, job: Job) -> str | None:
        redact = self.rig.site.redact
        folder = Folder(job.folder / "assert-ai", self.spec)
        gauge, uploads = Gauge(folder), HarnessUploads(job.lease, folder, redact)
        job.progress = lambda: gauge.progress
        judged = await asyncio.to_thread(gauge.read)
        began_with_work = gauge.progress.stage != "systematize"
        job.observer.note(f"Using {self.install}. Its log: {_log_of(job)}")
        title = run_title(self.spec.suite, "default", redact(self.agent.target.describe()))
        job.observer.began(doing(title), self.spec.case_count, len(judged))
        # As the files grow, keep uploading to a fifth of the run's time.
        kept_in_sync = syncing(uploads.sync, 0, lambda took: max(_BEAT_SECONDS, 4 * took))
        async with running(_follow(job, gauge)), kept_in_sync:
            failure = await self._unless_draining(job, folder)
        await _show(job, gauge)
        await uploads.sync()
        if failure and failure.startswith(NOT_REACHED) and began_with_work:
            # As after a reboot, with the agent not up yet. Failing the run would waste what it has.
            raise HousecallError(redact(failure))
        return failure and redact(failure)

    async def _unless_draining(self, job: Job, folder: Folder) -> str | None:
        """assert-ai cannot finish just its cases in flight. It is stopped, and keeps the rows that it has."""
        work, draining = asyncio.create_task(self._run(job, folder)), asyncio.create_task(job.draining.wait())
        try:
            await asyncio.wait([work, draining], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise Unfinished
            return work.result()
        finally:
            await stop(work, draining)

    async def _run(self, job: Job, folder: Folder) -> str | None:
        site, inference = self.rig.site, self.spec.pipeline.inference
        limits = Limits(inference.max_turns, inference.concurrency, self.agent.timeout)
        sandbox = await self.rig.sandbox(self.agent) if self.agent.has_workspaces() else UNCONFINED
        try:
            async with self.rig.open_target(self.agent.target, job.agent_log) as target:
                conversations = Conversations(target, limits, job.folder / TRIALS, cache(folder.prompts), sandbox)
                async with open_adapter(conversations, job.folder / "adapter") as adapter:
                    site.redact.rename(adapter.url, site.redact(self.agent.target.describe()))
                    site.redact.add(adapter.secret)
                    if adapter.moved:
                        folder.keep_rows_at_a_new_endpoint()
                    folder.prepare(adapter.url, self.wiring.names, self.agent.timeout)
                    before = folder.stamps()
                    env = {**site.env, **self.wiring.env}
                    failure = await run_harness(self.install, folder, adapter, env, _log_of(job))
        except AgentUnreachable as unreachable:
            return f"{NOT_REACHED}: {unreachable}"
        if adapter.failures and not adapter.reached:
            # Those rows would blame an agent that was never called, and keep a later attempt from calling it.
            folder.drop_rows_since(before)
            return f"{NOT_REACHED}: {adapter.last_failure}"
        if adapter.missed_calls:
            job.observer.say(f"Warning: {_CALLS_UNSEEN}")
            job.lease.notes.append(_CALLS_UNSEEN)
        return self._with_the_agents_part(job, adapter, failure)

    def _with_the_agents_part(self, job: Job, adapter: Adapter, failure: str | None) -> str | None:
        if not adapter.failures or adapter.hopeless.is_set():
            return failure
        failed = f"{count(adapter.failures, 'call')} to the agent failed. The last: {adapter.last_failure}"
        if failure:
            return f"{failed}\n{failure}"
        job.observer.say(self.rig.site.redact(failed))
        return None


def _log_of(job: Job) -> Path:
    return job.agent_log.with_name(f"{job.agent_log.stem}-assert-ai.log")


async def _show(job: Job, gauge: Gauge) -> None:
    for case_id, outcome in await asyncio.to_thread(gauge.read):
        job.observer.finished(case_id, outcome)


async def _follow(job: Job, gauge: Gauge) -> None:
    while True:
        await asyncio.sleep(_BEAT_SECONDS / 4)
        await _show(job, gauge)
