"""Queue runs for the team's runners."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from housecall.device.server import Server
from housecall.device.sessions import store_cases
from housecall.errors import UsageError
from housecall.protocol.sessions import Queued
from housecall.protocol.suite import RunSpec


async def queue(
    server: Server, specs: Sequence[RunSpec], labels: Mapping[str, str], device_id: str | None, terms: Mapping[str, Any]
) -> Queued:
    """The specs go whole, as written: whoever executes them has no copy of the suite."""
    if not all(spec.store_content for spec in specs):
        raise UsageError('A remote run\'s cases go to the server, which "store_content: false" forbids. Run it here.')
    runs = []
    for spec in specs:
        written = spec.as_written()
        if spec.behavior:
            written.pop("cases", None)
        else:
            written["cases"] = await store_cases(server, written["cases"], len(specs))
        runs.append(written)
    body = {"runs": runs, "labels": labels, "device_id": device_id, **terms}
    # So that a request whose reply is lost can be sent again without paying twice.
    return await server.post("/eval-runs", body, Queued, headers={"Idempotency-Key": str(uuid.uuid4())})
