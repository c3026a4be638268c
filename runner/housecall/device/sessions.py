"""Submit a local eval session, and work through its runs as they are leased."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from housecall.device.assignment import Assignment
from housecall.device.lease import PATIENCE_SECONDS, Lease
from housecall.device.outline import outline_case, outline_config
from housecall.device.runner import Runner
from housecall.device.runs import unfinished_runs
from housecall.device.server import Server, Unavailable
from housecall.errors import HousecallError, UsageError
from housecall.protocol.devices import Device
from housecall.protocol.limits import MAX_INLINE_CASES_BYTES
from housecall.protocol.sessions import Claim, MintedSession
from housecall.protocol.suite import RunSpec
from housecall.protocol.text import dump_json
from housecall.redaction import Redactor
from housecall.reports.wording import duration

# While no lease comes, ask this often whether the runs have ended without us.
_IDLE_SECONDS = 1


async def submit(server: Server, specs: Sequence[RunSpec], device: Device, redact: Redactor) -> Claim:
    """Mint a session for the outlines of these runs, and claim it for this process alone."""
    runs = []
    for spec in specs:
        cases = [outline_case(case, redact) for case in spec.inline_cases]
        stored = {"cases": await store_cases(server, cases, len(specs))} if cases else {}
        runs.append(outline_config(spec, redact) | stored)
    minted = await server.post("/eval-sessions", {"runs": runs}, MintedSession)
    request = {"token": minted.token, **device.model_dump(mode="json")}
    return await server.using(None).post("/eval-sessions/claim", request, Claim, repeatable=False)


async def store_cases(server: Server, cases: list[dict[str, Any]], runs: int) -> Any:
    """The cases themselves if they are few, and otherwise the name of a blob that holds them."""
    blob = b"".join(dump_json(case) + b"\n" for case in cases)
    if len(blob) * runs <= MAX_INLINE_CASES_BYTES // 2:
        return cases
    digest = hashlib.sha256(blob).hexdigest()
    await server.fetch("PUT", f"/blobs/{digest}", blob, headers={"Content-Type": "application/octet-stream"})
    return {"sha256": digest, "size": len(blob), "count": len(cases)}


async def work_through(
    server: Server, runner: Runner, work: Mapping[str, Assignment], draining: asyncio.Event
) -> set[str]:
    """Until every run in `work`, which is by run id, has ended or the runner is drained. Returns those left."""
    open_runs = set(work)

    @asynccontextmanager
    async def own_copy(lease: Lease) -> AsyncIterator[Assignment]:
        if lease.job.id not in work:
            raise UsageError("This runner executes only the runs that it submitted itself.")
        yield work[lease.job.id]

    async with runner:
        idle_since = time.monotonic()
        while open_runs and not draining.is_set():
            lease = await runner.next_lease(_IDLE_SECONDS)
            if lease:
                ended = await runner.work(lease, own_copy)
                idle_since = time.monotonic()
                if ended:
                    open_runs.discard(lease.job.id)
                    continue
            # Read first: the token is rightly refused once the last run has ended.
            deafness = runner.deafness
            with suppress(Unavailable):
                open_runs = await unfinished_runs(server, open_runs)
            if open_runs and time.monotonic() - idle_since > PATIENCE_SECONDS:
                raise HousecallError(f"No lease came from {server.url} in {duration(PATIENCE_SECONDS)}. See its log.")
            if open_runs and deafness:
                raise deafness
    return open_runs
