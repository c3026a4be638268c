"""Submit a local eval session, and work through its runs as they are leased."""

import asyncio
import hashlib
import io
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from housecall.device.assignment import Assignment
from housecall.device.attempt import Admit
from housecall.device.lease import PATIENCE_SECONDS, Lease
from housecall.device.outline import outline_cases, outline_config
from housecall.device.records import Records, SessionRecord
from housecall.device.runner import Runner
from housecall.device.runs import unfinished_runs
from housecall.device.saved_keys import use_leased_keys
from housecall.device.scratch import Scratch
from housecall.device.server import Server, Unavailable
from housecall.errors import HousecallError, UsageError
from housecall.protocol.devices import Device
from housecall.protocol.limits import MAX_INLINE_CASES_BYTES
from housecall.protocol.providers import providers_of
from housecall.protocol.sessions import Claim, MintedSession
from housecall.protocol.suite import RunSpec
from housecall.protocol.text import dump_json, parse_json
from housecall.redaction import Redactor
from housecall.reports.wording import duration

# While no lease comes, ask this often whether the runs have ended without us.
_IDLE_SECONDS = 1

StillOpen = Callable[[Collection[str]], Awaitable[set[str]]]


class NotReady(HousecallError):
    """Nothing has run, since the device lacks something. The session waits to be resumed."""

    exit_code = UsageError.exit_code


async def submit(
    server: Server, specs: Sequence[RunSpec], device: Device, redact: Redactor, terms: Mapping[str, Any]
) -> Claim:
    """Mint a session for the outlines of these runs, and claim it for this process alone."""
    runs = []
    for spec in specs:
        cases = outline_cases(spec, redact)
        stored = {"cases": await store_cases(server, cases, len(specs))} if spec.inline_cases else {}
        config = outline_config(spec, redact)
        config["target"]["providers"] = providers_of(spec.models())
        runs.append(config | stored)
    minted = await server.post("/eval-sessions", {"runs": runs, **terms}, MintedSession)
    request = {"token": minted.token, **device.model_dump(mode="json")}
    return await server.using(None).post("/eval-sessions/claim", request, Claim, repeatable=False)


async def store_cases(server: Server, cases: Iterable[dict[str, Any]], runs: int) -> Any:
    """The cases themselves if they are few, and otherwise the name of a blob that holds them."""
    lines = io.BytesIO()
    lines.writelines(dump_json(case) + b"\n" for case in cases)
    blob = lines.getvalue()
    if len(blob) * runs <= MAX_INLINE_CASES_BYTES // 2:
        return list(map(parse_json, blob.splitlines()))
    digest = hashlib.sha256(blob).hexdigest()
    await server.fetch("PUT", f"/blobs/{digest}", blob, headers={"Content-Type": "application/octet-stream"})
    return {"sha256": digest, "size": len(blob), "count": blob.count(b"\n")}


async def work_through(
    server: Server, runner: Runner, work: Mapping[str, Assignment], draining: asyncio.Event
) -> set[str]:
    """Until every run in `work`, which is by run id, has ended or the runner is drained. Returns those left."""

    @asynccontextmanager
    async def own_copy(lease: Lease) -> AsyncIterator[Assignment]:
        if lease.job.id not in work:
            raise UsageError("This runner executes only the runs that it submitted itself.")
        own = work[lease.job.id]
        await use_leased_keys(own.rig.site, own.spec.models(), lease.job)
        yield own

    return await take_leases(runner, work, own_copy, partial(unfinished_runs, server), draining)


async def take_leases(
    runner: Runner, run_ids: Collection[str], admit: Admit, still_open: StillOpen, draining: asyncio.Event
) -> set[str]:
    """Until these runs have ended or the runner is drained. Returns those left."""
    open_runs = set(run_ids)
    async with runner:
        idle_since = time.monotonic()
        while open_runs and not draining.is_set():
            lease = await runner.next_lease(_IDLE_SECONDS)
            if lease:
                ended = await runner.work(lease, admit)
                idle_since = time.monotonic()
                if ended:
                    open_runs.discard(lease.job.id)
                    continue
            # Read first: the token is rightly refused once the last run has ended.
            deafness = runner.deafness
            with suppress(Unavailable):
                open_runs = await still_open(open_runs)
            if open_runs and time.monotonic() - idle_since > PATIENCE_SECONDS:
                raise HousecallError(f"No lease came from the server in {duration(PATIENCE_SECONDS)}. See its log.")
            if open_runs and deafness:
                raise deafness
    return open_runs


def tidy_up(home: Path, scratch: Scratch, record: SessionRecord) -> None:
    """Once every run of the session has ended."""
    records = Records(home)
    records.close(record)
    scratch.prune(keep=records.unfinished_runs())
