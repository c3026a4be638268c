"""One attempt at a leased run: plan, trials, results, artifacts, and only then `complete`."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from housecall.device.heartbeat import beat
from housecall.device.lease import Lease, LeaseLost, Undelivered
from housecall.device.observer import Observer
from housecall.device.outline import outline_config
from housecall.device.recorder import LeaseRecorder
from housecall.device.uploads import Uploads
from housecall.engine.activity import Board
from housecall.engine.artifacts import Artifacts
from housecall.engine.journal import open_journal
from housecall.engine.rig import Rig
from housecall.engine.trials import Earlier, Trials
from housecall.errors import UsageError
from housecall.home import private_folder, remove_tree
from housecall.protocol.callbacks import PlanReply
from housecall.protocol.http_target import HttpTarget
from housecall.protocol.results import TrialResult
from housecall.protocol.runs import Page
from housecall.protocol.suite import RunSpec
from housecall.reports.wording import run_title
from housecall.waiting import first_error, running, unless


@dataclass(frozen=True)
class Assignment:
    """What this device has agreed to execute for a job."""

    spec: RunSpec
    rig: Rig


class Unfinished(Exception):
    """The runner was asked to stop, and has stored the trials that were in flight."""


class Attempt:
    def __init__(
        self, lease: Lease, work: Assignment, scratch: Path, observer: Observer, draining: asyncio.Event
    ) -> None:
        self._lease = lease
        self._spec = work.spec
        self._rig = work.rig
        self._scratch = scratch
        self._observer = observer
        self._draining = draining
        self._board = Board(work.spec.case_count, work.spec.repeats)

    async def run(self) -> None:
        """Return once `complete` is acknowledged. Otherwise keep the journal, and raise.

        LeaseLost comes with the work already killed; after Undelivered and Unfinished the lease is still held.
        """
        try:
            async with running(beat(self._lease, self._board.progress)):
                failure = await unless(self._lease.lost, self._execute(), LeaseLost)
                # Outside the race above, because once the run is complete a heartbeat is refused too.
                await self._lease.complete(failure and self._rig.site.redact(failure))
        except OSError as error:
            raise Undelivered(f"Cannot write to {self._scratch}: {error.strerror or error}.") from None
        finally:
            self._observer.ended()
        await asyncio.to_thread(remove_tree, self._scratch)

    async def _execute(self) -> str | None:
        """Store all that there is to store, and say why the run failed, if it did."""
        artifacts = Artifacts(private_folder(self._scratch), outline_config(self._spec, self._rig.site.redact))
        uploads = Uploads(self._lease, artifacts)
        earlier = await self._plan(artifacts)
        title = run_title(self._spec.suite, self._spec.run, self._rig.site.redact(self._spec.target.describe()))
        self._observer.began(title, self._spec.trial_count, len(earlier.stored))
        workspaces = self._scratch / "trials"
        log = self._agent_log()
        recorder = LeaseRecorder(self._lease, artifacts, workspaces, self._observer, self._draining)
        async with open_journal(self._scratch / "journal") as journal, running(uploads.keep_in_sync()), recorder:
            trials = Trials(self._rig, self._spec, journal, recorder, self._board, workspaces, log)
            try:
                with first_error():
                    await trials.run(earlier)
            except UsageError as error:
                trials.failure = str(error)
        if not trials.all_done and not trials.failure:
            raise journal.failure or Unfinished
        await uploads.sync("completed" if trials.all_done else "failed")
        return None if trials.all_done else trials.failure

    def _agent_log(self) -> Path:
        """Outside the scratch folder, so that it outlives the run."""
        log = private_folder(self._scratch.parents[1] / "logs") / f"{self._scratch.name}.log"
        if isinstance(self._spec.target, HttpTarget) and self._spec.target.start:
            self._observer.say(f"Starting the agent. Its log: {log}")
        return log

    async def _plan(self, artifacts: Artifacts) -> Earlier:
        cases = [{"id": case.id, "hash": case.content_hash()} for case in self._spec.inline_cases]
        plan = await self._lease.call("plan", PlanReply, cases=cases, repeats=self._spec.repeats)
        cursor, more = None, bool(plan.stored)
        while more:
            page = await self._lease.call("stored-results", Page[TrialResult], cursor=cursor)
            artifacts.add(page.items)
            cursor, more = page.next_cursor, page.next_cursor is not None
        return Earlier(set(plan.stored), set(plan.started) - set(plan.stored))
