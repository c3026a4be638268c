"""A run in our own engine: generate its cases if it has none, then the plan, the trials and the artifacts."""

import asyncio
import hashlib
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from housecall.device.lease.catching_up import catch_up, gather_answers
from housecall.device.lease.confirming import confirm_regressions
from housecall.device.lease.files import Uploads, fetch_inputs
from housecall.device.lease.generations import LeaseStore, NothingStored
from housecall.device.lease.job import Job, Unfinished
from housecall.device.lease.recorder import LeaseRecorder
from housecall.device.submission import outline_config
from housecall.engine.artifacts import Artifacts
from housecall.engine.budget import BudgetLedger, open_ledger
from housecall.engine.context import RunContext, open_run_context
from housecall.engine.conversation.tracing import TRACE_REQUIRED
from housecall.engine.journal import INPUTS, JOURNAL, TRIALS, Journal, open_journal
from housecall.engine.privacy import WITHHELD, notes_to_store, opaque_id, with_opaque_ids
from housecall.engine.progress import ProgressTracker, ResultMonitor
from housecall.engine.reach import DetectProtocol
from housecall.engine.trials import NOT_REACHED, TrialLoop
from housecall.errors import HousecallError, UsageError
from housecall.protocol.limits import MAX_NOTES
from housecall.protocol.results.comparison import Source
from housecall.protocol.results.trials import Usage
from housecall.protocol.suite.cases import Case
from housecall.protocol.suite.grading import case_hashes
from housecall.protocol.suite.http_target import HttpTarget
from housecall.protocol.suite.spec import RunSpec
from housecall.protocol.suite.targets import WithheldTarget
from housecall.protocol.text import map_text
from housecall.protocol.wire.callbacks import PlanReply, Progress, Stage
from housecall.system.project import Project
from housecall.system.waiting import running
from housecall.wording.runs import doing, run_title

_STAGE_WORDS = {"systematize": "Sorting the behavior into categories", "test_set": "Writing the cases"}


@dataclass(frozen=True)
class LeasedRun:
    """What this device has agreed to execute for a job. A `resumable` run can wait for its owner to mend things."""

    spec: RunSpec
    project: Project
    resumable: bool = False
    is_local: bool = False  # its files are here, and only its owner takes it up again
    own_ids: Mapping[str, str] = field(default_factory=dict)  # by the id that the server is given in its place
    notes: Sequence[str] = ()  # warnings about its suite
    recognise: DetectProtocol | None = None
    source: Source | None = None  # of the project now, unless the run was submitted from it a moment ago

    @classmethod
    def local(cls, spec: RunSpec, project: Project) -> "LeasedRun":
        if spec.store_content:
            return cls(spec, project, resumable=True, is_local=True)
        own_ids = {opaque_id(case.id): case.id for case in spec.inline_cases}
        return cls(with_opaque_ids(spec), project, resumable=True, is_local=True, own_ids=own_ids)

    @property
    def _rescoring(self) -> bool:
        return isinstance(self.spec.target, WithheldTarget)

    async def execute(self, job: Job) -> str | None:
        with open_ledger(self.spec, self.project.models, job.folder / "ledger", job.lease.job.attempt) as ledger:
            work = self._generate_and_run(job, ledger) if self.spec.behavior else self._run(job, self.spec, ledger)
            failure = await work
        return failure and self._fit_to_leave(failure, job)

    def _fit_to_leave(self, failure: str, job: Job) -> str:
        """The server is told why a run failed or was handed back, and that may quote the agent."""
        failure = self.project.redact(failure)
        if self.spec.store_content:
            return failure
        job.observer.say(f"The run stopped, for a reason that is shown here only: {failure}")
        name = failure.partition(":")[0]
        return f"{name}: {WITHHELD}" if name in (NOT_REACHED, TRACE_REQUIRED) else WITHHELD

    async def _generate_and_run(self, job: Job, ledger: BudgetLedger | None) -> str | None:
        from housecall.behaviors.generate import GenerationFailed, generate

        def on_stage(stage: Stage) -> None:
            job.progress = partial(Progress, stage=stage)
            if stage in _STAGE_WORDS:
                job.observer.note(f"{self.spec.suite}: {_STAGE_WORDS[stage]}.")

        project = self.project
        job.progress = partial(Progress, stage="systematize")
        store = LeaseStore(
            job.lease,
            project.redact,
            fresh=bool(self.spec.behavior and self.spec.behavior.regenerate),
            rescoring=self._rescoring,
        )
        try:
            made = await generate(self.spec, project.models, store, drafts=job.folder / "drafts", on_stage=on_stage)
        except NothingStored as failure:
            return str(failure)
        except GenerationFailed as failure:
            job.lease.unplanned_usage = failure.usage
            return str(failure)
        notes = [project.redact(note) for note in made.notes]
        return await self._run(job, made.spec, ledger, made.files, notes, made.usage)

    async def _run(
        self,
        job: Job,
        spec: RunSpec,
        ledger: BudgetLedger | None,
        files: dict[str, bytes] | None = None,
        notes: list[str] | None = None,
        usage: Usage | None = None,
    ) -> str | None:
        async with open_run_context(self.project, spec.for_its_target()) as context:
            if not self.is_local:
                try:
                    context.fetched = await fetch_inputs(job.lease, spec, job.folder / INPUTS)
                except UsageError as error:
                    return str(error)
            return await self._run_in(context, job, ledger, files, notes or [], usage)

    async def _run_in(
        self,
        context: RunContext,
        job: Job,
        ledger: BudgetLedger | None,
        files: dict[str, bytes] | None,
        notes: list[str],
        usage: Usage | None,
    ) -> str | None:
        lease, redact, spec = job.lease, self.project.redact, context.spec
        warn = partial(self._warn, job)
        artifacts = Artifacts(job.folder, outline_config(spec, redact), generated=files)
        uploads = Uploads(lease, artifacts)
        identity = hashlib.sha256(f"{spec.target.describe()} {spec.store_content}".encode())

        def planned(case: Case, made: str) -> dict[str, str]:
            identity.update(f"{case.id} {made}".encode())
            return {"id": case.id, "hash": made}

        plan = await lease.call(
            "plan",
            PlanReply,
            cases=(planned(*each) for each in zip(spec.inline_cases, case_hashes(spec), strict=True)),
            repeats=spec.repeats,
            notes=[*notes, *map(redact, [*context.notes, *notes_to_store(self.notes, spec)])][:MAX_NOTES],
            usage=usage,
            agent_version=context.agent_version,
            confined=context.confined,
            source=self.source,
            world=map_text(context.world.as_written(), redact) if context.world and spec.store_content else None,
        )
        monitor = ResultMonitor(spec)
        earlier = await catch_up(lease, plan, artifacts, ledger, monitor)
        tracker = ProgressTracker(spec.case_count, spec.repeats)
        job.progress = tracker.progress
        title = run_title(spec.suite, spec.run, redact(spec.target.describe()))
        job.observer.began(doing(title, rescoring=self._rescoring), spec.trial_count, len(earlier.stored))
        if isinstance(spec.target, HttpTarget) and spec.target.start:
            job.observer.note(f"Starting the agent. Its log: {job.agent_log}")

        workspaces = job.folder / TRIALS
        recorder = LeaseRecorder(lease, artifacts, workspaces, job.observer, job.draining, self.own_ids)
        # A run that is left unfinished raises within this block, and so waits for no upload.
        async with uploads.kept_in_sync():
            async with open_journal(job.folder / JOURNAL) as journal, recorder:
                await gather_answers(job, plan, journal, identity.hexdigest())
                if ledger:
                    journalled = await asyncio.to_thread(journal.recall, earlier.stored | earlier.tries)
                    ledger.begin_trials(plan.generator_usage, journalled.values())
                trials = TrialLoop(context, journal, recorder, tracker, monitor, workspaces, job.agent_log, warn)
                unsound = None
                try:
                    async with running(self.project.models.look_up_prices(spec.models())), aclosing(trials):
                        await trials.run(earlier, self.recognise)
                        # A run that its budget cut short gives no verdict, however many unscored trials are allowed.
                        unsound = (ledger.budget.stopped if ledger else None) or monitor.failure
                        if plan.confirms and trials.all_done and not unsound:
                            await self._confirm(job, context, trials, recorder, journal)
                except UsageError as error:
                    trials.failure = str(error)

            if monitor.warning:
                warn(monitor.warning)
            if not trials.all_done and not trials.failure:
                raise journal.failure or Unfinished
            untraced = (trials.failure or "").startswith(TRACE_REQUIRED)
            if not trials.all_done and (self.is_local if untraced else self.resumable and trials.began_with_work):
                # As after a reboot, with the agent not up yet or not exporting. Failing would waste what the run has.
                raise HousecallError(self._fit_to_leave(trials.failure or "", job))
        job.holds_paid_work = monitor.has_ungraded_answers or (trials.began_with_work and not trials.all_done)
        failure = unsound if trials.all_done else trials.failure
        await uploads.sync("failed" if failure else "completed")
        return failure

    async def _confirm(
        self, job: Job, context: RunContext, trials: TrialLoop, recorder: LeaseRecorder, journal: Journal
    ) -> None:
        if obstacle := await confirm_regressions(job, context, trials, recorder, journal):
            why = self._fit_to_leave(obstacle, job) if obstacle == trials.failure else obstacle
            self._warn(job, f"A regression could not be tried again. {why}")

    def _warn(self, job: Job, warning: str) -> None:
        job.observer.say(f"Warning: {self.project.redact(warning)}")
        job.lease.notes.append(self.project.redact(warning))
