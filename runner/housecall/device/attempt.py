"""One attempt at a leased run: plan, trials, results, artifacts, and only then `complete`."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from housecall.device.heartbeat import beat
from housecall.device.lease import Lease, LeaseLost, Undelivered
from housecall.device.observer import Observer
from housecall.device.outline import outline_config
from housecall.device.recorder import LeaseRecorder
from housecall.device.scratch import Scratch
from housecall.device.uploads import Uploads
from housecall.engine.activity import Board
from housecall.engine.artifacts import Artifacts
from housecall.engine.journal import open_journal
from housecall.engine.rig import Rig
from housecall.engine.trials import Earlier, Trials
from housecall.errors import HousecallError, UsageError
from housecall.home import private_folder, remove_tree
from housecall.protocol.callbacks import PlanReply, Progress
from housecall.protocol.checks import ToolCalledCheck
from housecall.protocol.http_target import HttpTarget
from housecall.protocol.results import TrialResult
from housecall.protocol.runs import Page
from housecall.protocol.suite import RunSpec
from housecall.redaction import Redactor
from housecall.reports.wording import run_title
from housecall.waiting import first_error, running, unless


@dataclass(frozen=True)
class Assignment:
    """What this device has agreed to execute for a job. A `resumable` run can wait for its owner to mend things."""

    spec: RunSpec
    rig: Rig
    resumable: bool = False


class Unfinished(Exception):
    """The runner was asked to stop, and has stored the trials that were in flight."""


# Decides what, if anything, this device executes for a lease. It refuses by raising UsageError.
Admit = Callable[[Lease], AbstractAsyncContextManager[Assignment]]


class Attempt:
    def __init__(
        self, lease: Lease, scratch: Scratch, redact: Redactor, observer: Observer, draining: asyncio.Event
    ) -> None:
        self._lease = lease
        self._scratch = scratch
        self._redact = redact
        self._observer = observer
        self._draining = draining
        self._board: Board | None = None

    async def run(self, admit: Admit) -> None:
        """Return once `complete` is acknowledged. Otherwise keep the journal, and raise.

        LeaseLost comes with the work already killed; after Undelivered and Unfinished the lease is still held.
        """
        lease = self._lease
        try:
            async with running(beat(lease, self._progress)):
                failure = await unless(lease.lost, self._admit_and_execute(admit), LeaseLost)
                lease.leaving |= self._draining.is_set()
                # Outside the race above, because once the run is complete a heartbeat is refused too.
                await lease.complete(failure and self._redact(failure))
        except OSError as error:
            raise Undelivered(f"Cannot write to {self._scratch.home}: {error.strerror or error}.") from None
        finally:
            self._observer.ended()
        if self._board:
            await asyncio.to_thread(remove_tree, self._scratch.folder(lease.job.id))

    def _progress(self) -> Progress:
        return self._board.progress() if self._board else Progress(stage="inference")

    async def _admit_and_execute(self, admit: Admit) -> str | None:
        """Store all that there is to store, and say why the run failed, if it did."""
        async with AsyncExitStack() as stack:
            try:
                folder = self._scratch.folder(self._lease.job.id)
                work = await stack.enter_async_context(admit(self._lease))
            except UsageError as refusal:
                return f"The runner refused the run. {refusal}"
            failure = await self._execute(work, private_folder(folder))
            return failure and work.rig.site.redact(failure)

    async def _execute(self, work: Assignment, folder: Path) -> str | None:
        spec, rig = work.spec, work.rig
        artifacts = Artifacts(folder, outline_config(spec, rig.site.redact))
        uploads = Uploads(self._lease, artifacts)
        earlier = await self._plan(spec, artifacts)
        self._board = Board(spec.case_count, spec.repeats)
        title = run_title(spec.suite, spec.run, rig.site.redact(spec.target.describe()))
        self._observer.began(title, spec.trial_count, len(earlier.stored))
        workspaces, log = folder / "trials", self._scratch.log(self._lease.job.id)
        if isinstance(spec.target, HttpTarget) and spec.target.start:
            self._observer.note(f"Starting the agent. Its log: {log}")
        recorder = LeaseRecorder(self._lease, artifacts, workspaces, self._observer, self._draining)
        async with open_journal(folder / "journal") as journal, running(uploads.keep_in_sync()), recorder:
            trials = Trials(rig, spec, journal, recorder, self._board, workspaces, log)
            try:
                with first_error():
                    await trials.run(earlier)
            except UsageError as error:
                trials.failure = str(error)
        if trials.answers and not (trials.tool_calls or earlier.stored) and _forbids_a_tool(spec):
            self._observer.say(
                "Warning: no answer reported a tool call, so the checks that forbid one passed by default. "
                'If the agent has tools, return "events", or set the target\'s "events_path".'
            )
        if not trials.all_done and not trials.failure:
            raise journal.failure or Unfinished
        if not trials.all_done and work.resumable and trials.began_with_work:
            # As after a reboot, with the agent not up yet. Failing the run would waste what it has.
            raise HousecallError(rig.site.redact(trials.failure or ""))
        await uploads.sync("completed" if trials.all_done else "failed")
        return None if trials.all_done else trials.failure

    async def _plan(self, spec: RunSpec, artifacts: Artifacts) -> Earlier:
        cases = [{"id": case.id, "hash": case.content_hash()} for case in spec.inline_cases]
        plan = await self._lease.call("plan", PlanReply, cases=cases, repeats=spec.repeats)
        cursor, more = None, bool(plan.stored)
        while more:
            page = await self._lease.call("stored-results", Page[TrialResult], cursor=cursor)
            artifacts.add(page.items)
            cursor, more = page.next_cursor, page.next_cursor is not None
        return Earlier(set(plan.stored), set(plan.started) - set(plan.stored))


def _forbids_a_tool(spec: RunSpec) -> bool:
    return any(isinstance(check, ToolCalledCheck) and check.passes_without_calls for check in spec.written_checks())
