"""Execute a run under a lease: the engine does the work, and this recorder stores it on the server."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Self

from housecall.device.lease.artifacts import Artifacts
from housecall.device.lease.files import Uploads, fetch_inputs, send_generated
from housecall.device.lease.generations import LeaseStore
from housecall.device.lease.job import Job
from housecall.device.lease.outbox import Outbox
from housecall.device.submission import outline_config
from housecall.engine.context import RunContext
from housecall.engine.journal import CHECKPOINTS, INPUTS, TRIALS, Key, trial_folder
from housecall.engine.privacy import EncodedResult, opaque_id, why_not_passed, with_opaque_ids
from housecall.engine.run import PreparedRun, execute_run
from housecall.evidence.workspaces.files import Inputs
from housecall.protocol.limits import MAX_NOTES
from housecall.protocol.results.comparison import Source
from housecall.protocol.results.runs import Page
from housecall.protocol.results.trials import TrialResult
from housecall.protocol.suite.spec import RunSpec
from housecall.protocol.text import clip, map_text
from housecall.protocol.wire.callbacks import ConfirmReply, PlanReply, Progress, StoredKind
from housecall.stats.summary import state_of
from housecall.system.files import remove_tree
from housecall.system.project import Project
from housecall.system.waiting import any_of, stop
from housecall.wording.runs import doing, run_title

if TYPE_CHECKING:
    from housecall.behaviors.generate import Generation

_MAX_WITHHELD_SHOWN = 20


@dataclass(frozen=True)
class LeasedRun(PreparedRun):
    """A run that this device has agreed to execute for a job."""

    own_ids: Mapping[str, str] = field(default_factory=dict)  # the suite's case ids, by the ids that the server gets
    source: Source | None = None  # the project's Git state, unless it was submitted with the run a moment ago

    @classmethod
    def local(cls, spec: RunSpec, project: Project) -> Self:
        if spec.store_content:
            return cls(spec, project, resumable=True, is_local=True)
        own_ids = {opaque_id(case.id): case.id for case in spec.inline_cases}
        return cls(with_opaque_ids(spec), project, resumable=True, is_local=True, own_ids=own_ids)

    async def execute(self, job: Job) -> str | None:
        # A run that is left unfinished raises within this block, and so waits for no upload.
        async with AsyncExitStack() as syncing:
            recorder = LeaseRecorder(self, job, syncing)
            outcome = await execute_run(self, recorder, job.folder, job.agent_log, job.lease.job.attempt)
        job.holds_paid_work, job.lease.unplanned_usage = outcome.holds_paid_work, outcome.unplanned_usage
        if recorder.uploads:
            await recorder.uploads.sync("failed" if outcome.failure else "completed")
        return outcome.failure


class LeaseRecorder:
    """The engine's `Recorder` for a job. Once trials begin, it keeps uploading the artifacts until `syncing` closes."""

    _artifacts: Artifacts  # made by `plan`
    _sending: asyncio.Task[None]  # started by `recording`

    def __init__(self, run: LeasedRun, job: Job, syncing: AsyncExitStack) -> None:
        self._run = run
        self._job = job
        self._lease = job.lease
        self._redact = run.project.redact
        self._syncing = syncing
        self._shown = 0
        self._ungraded: set[Key] = set()  # their folders stay, for a retry
        send_files = partial(send_generated, job.lease, workspaces=job.folder / TRIALS, warn=job.observer.say)
        self._outbox = Outbox(job.lease, send_files, self._acknowledged)
        self.uploads: Uploads | None = None

    def case_store(self) -> LeaseStore:
        spec = self._run.spec
        fresh = bool(spec.behavior and spec.behavior.regenerate)
        return LeaseStore(self._lease, self._redact, fresh, rescoring=spec.target.is_withheld)

    async def fetch_inputs(self, context: RunContext) -> Inputs:
        return await fetch_inputs(self._lease, context.spec, context.folder / INPUTS)

    async def plan(
        self, context: RunContext, hashes: Sequence[str], notes: list[str], generated: "Generation | None"
    ) -> PlanReply:
        spec, world = context.spec, context.world
        files = generated.files if generated else None
        self._artifacts = Artifacts(context.folder, outline_config(spec, self._redact), generated=files)
        return await self._lease.call(
            "plan",
            PlanReply,
            cases=({"id": case.id, "hash": made} for case, made in zip(spec.inline_cases, hashes, strict=True)),
            repeats=spec.repeats,
            notes=notes[:MAX_NOTES],
            usage=generated.usage if generated else None,
            agent_version=context.agent_version,
            confined=context.confined,
            source=self._run.source,
            world=map_text(world.as_written(), self._redact) if world and spec.store_content else None,
        )

    async def stored(self, kind: StoredKind) -> AsyncIterator[list[TrialResult]]:
        cursor = None
        while True:
            page = await self._lease.call("stored-results", Page[TrialResult], cursor=cursor, of=kind)
            if kind == "results":  # the artifacts cover the whole run
                for result in page.items:
                    self._artifacts.add(result)
                self._artifacts.write()
            yield page.items
            if (cursor := page.next_cursor) is None:
                return

    @asynccontextmanager
    async def recording(self, context: RunContext, done: int) -> AsyncIterator[None]:
        spec = context.spec
        title = run_title(spec.suite, spec.run, self._redact(spec.target.describe()))
        self._job.observer.began(doing(title, rescoring=spec.target.is_withheld), spec.trial_count, done)
        if spec.target.starts_server:
            self.note(f"Starting the agent. Its log: {context.agent_log}")
        self.uploads = Uploads(self._lease, self._artifacts)
        await self._syncing.enter_async_context(self.uploads.kept_in_sync())
        self._sending = asyncio.create_task(self._outbox.run())
        try:
            yield
        except BaseException:
            await stop(self._sending)
            raise
        self._outbox.close()
        await self._sending

    async def may_start(self) -> bool:
        # When results cannot be stored, start no more trials, but let those in flight reach the journal.
        draining = self._job.draining
        while not (draining.is_set() or self._sending.done()):
            if not self._lease.certain:
                await any_of(self._lease.until_certain(), draining.wait(), asyncio.wait([self._sending]))
            elif self._outbox.backed_up:
                await any_of(self._outbox.until_roomy(), draining.wait(), asyncio.wait([self._sending]))
            else:
                return True
        return False

    async def announce(self, key: Key) -> None:
        await self._lease.send("started", self._lease.body(case_id=key[0], repeat=key[1]))

    def record_answer(self, encoded: EncodedResult) -> None:
        self._outbox.put(encoded, is_final=False)

    def record(self, encoded: EncodedResult) -> None:
        self._outbox.put(encoded)
        result = encoded.result
        if result.has_ungraded_answers:
            self._ungraded.add(result.key)
        self._artifacts.add(result)
        self._job.observer.finished(self._run.own_ids.get(result.case_id, result.case_id), state_of(result))

    async def regressions(self) -> ConfirmReply:
        await any_of(self._outbox.until_empty(), asyncio.wait([self._sending]))
        if self._sending.done():
            self._sending.result()
        return await self._lease.call("confirm", ConfirmReply)

    def record_try(self, encoded: EncodedResult) -> None:
        self._outbox.put(encoded)

    @property
    def is_stopping(self) -> bool:
        return self._job.draining.is_set()

    def report_progress(self, progress: Callable[[], Progress]) -> None:
        self._job.progress = progress

    def note(self, message: str) -> None:
        self._job.observer.note(message)

    def say(self, message: str) -> None:
        self._job.observer.say(message)

    def warn(self, warning: str) -> None:
        self.say(f"Warning: {self._redact(warning)}")
        self._lease.notes.append(self._redact(warning))

    def show_withheld(self, result: TrialResult) -> None:
        if result.outcome != "pass" and not result.skipped and self._shown < _MAX_WITHHELD_SHOWN:
            self._shown += 1
            own_id = self._run.own_ids.get(result.case_id, result.case_id)
            self.note(f"{own_id}, shown here only: {clip(why_not_passed(result), 500)}")

    async def _acknowledged(self, keys: list[Key]) -> None:
        """The server has these results, so their trials' folders can go."""
        self._artifacts.write()
        places = self._job.folder / TRIALS, self._job.folder / CHECKPOINTS
        if places[0].exists():
            folders = [trial_folder(place, key) for key in keys if key not in self._ungraded for place in places]
            await asyncio.to_thread(lambda: list(map(remove_tree, folders)))
