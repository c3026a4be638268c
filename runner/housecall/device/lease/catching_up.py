"""Gather what earlier attempts at a run, and the run that it retries, have already done."""

import asyncio
from collections.abc import AsyncIterator

from housecall.device.lease.job import Job
from housecall.device.lease.lease import Lease
from housecall.engine.artifacts import Artifacts
from housecall.engine.budget import BudgetLedger
from housecall.engine.journal import JOURNAL, Journal, Key, take_from_journal, take_from_server
from housecall.engine.progress import ResultMonitor
from housecall.engine.trials import StoredTrials
from housecall.protocol.results.runs import Page
from housecall.protocol.results.trials import TrialResult
from housecall.protocol.wire.callbacks import PlanReply, StoredKind
from housecall.system.waiting import off_loop

_IDENTITY = "identity"


async def catch_up(
    lease: Lease, plan: PlanReply, artifacts: Artifacts, ledger: BudgetLedger | None, monitor: ResultMonitor
) -> StoredTrials:
    """The artifacts are of the whole run, so they need the results of earlier attempts too."""
    tries: set[Key] = set()
    async for results in _stored(lease, "results", bool(plan.stored)):
        for result in results:
            artifacts.add(result)
            monitor.add(result)
        artifacts.write()
        if ledger:
            ledger.count_stored(results)
    async for results in _stored(lease, "confirmations", bool(plan.stored) and plan.confirms):
        tries |= {result.key for result in results}
        if ledger:
            ledger.count_stored(results)
    return StoredTrials(set(plan.stored), set(plan.started) - set(plan.stored), tries)


async def gather_answers(job: Job, plan: PlanReply, journal: Journal, identity: str) -> None:
    """This device's own copy of an answer comes first, since the server's may be masked.

    The server names the run that this one continues. Its journal is read only if it has this run's `identity`.
    """
    (job.folder / _IDENTITY).write_text(identity)
    stored = set(plan.stored)
    if plan.continues and (mark := job.folder.with_name(plan.continues) / _IDENTITY).is_file():
        done = stored | (await asyncio.to_thread(journal.recall, stored)).keys()
        if mark.read_text() == identity and mark.with_name(JOURNAL).is_file():
            await off_loop(lambda: take_from_journal(journal, mark.parent, job.folder, done, plan.repeats))
    recalled = await asyncio.to_thread(journal.recall, stored) if plan.has_answers else {}
    answered = stored | {key for key, entry in recalled.items() if not entry.checkpoint}
    async for answers in _stored(job.lease, "answers", plan.has_answers):
        take_from_server(journal, answers, answered)


async def _stored(lease: Lease, kind: StoredKind, has_any: bool) -> AsyncIterator[list[TrialResult]]:
    cursor = None
    while has_any:
        page = await lease.call("stored-results", Page[TrialResult], cursor=cursor, of=kind)
        yield page.items
        cursor, has_any = page.next_cursor, page.next_cursor is not None
