"""Reads and follows runs through the REST API."""

import asyncio
import hashlib
import io
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from housecall.client.server import PATIENCE_SECONDS, Server, Unavailable, list_items, read_events, with_query
from housecall.errors import UsageError
from housecall.protocol.limits import MAX_INLINE_CASES_BYTES
from housecall.protocol.results.comparison import Leaderboard
from housecall.protocol.results.runs import TERMINAL, Page, Run
from housecall.protocol.text import dump_json, parse_json, well_formed
from housecall.system.net.retry import Retries, TryAgain
from housecall.system.net.sse import Event

# A stream that is quiet for this long has missed three of the server's pings, and is opened again.
_QUIET_SECONDS = 45
# Lower takes more requests for a report; higher holds more of it in memory, several times over.
PAGE_RESULTS = 250


def run_path(run_id: str, tail: str = "", **query: Any) -> str:
    return with_query(f"/eval-runs/{quote(run_id, safe='')}{tail}", **query)


async def get_run(server: Server, run_id: str) -> Run:
    return await server.get(run_path(run_id), Run)


async def unfinished_runs(server: Server, run_ids: Iterable[str]) -> set[str]:
    return {run_id for run_id in run_ids if (await get_run(server, run_id)).status not in TERMINAL}


async def list_runs(server: Server, limit: int, **filters: str | None) -> list[Run]:
    return await list_items(server, "/eval-runs", Run, limit, **filters)


async def get_leaderboards(server: Server, runs: Sequence[Run]) -> list[Leaderboard]:
    """The leaderboards of these runs' session. The server is asked only if two of the runs share a suite."""
    if len({run.suite for run in runs}) == len(runs):
        return []
    return (await server.get(f"/eval-sessions/{runs[0].session_id}/leaderboards", Page[Leaderboard])).items


async def find_run(server: Server, reference: str | None) -> Run:
    """Find a run by its id, its URL or its suite's name, or a part of an id or name. None means the newest."""
    if reference is None:
        if not (newest := await list_runs(server, 1)):
            raise UsageError("There are no runs yet. Start one with: housecall run suite.yaml")
        return newest[0]
    if not reference.strip():
        raise UsageError("The run's id is empty. See the runs with: housecall runs list")
    return await server.get(with_query("/lookup/run", reference=well_formed(reference)), Run)


async def result_pages(
    server: Server, run_id: str, limit: int = PAGE_RESULTS, **filters: Any
) -> AsyncIterator[list[Any]]:
    """A run's results as plain JSON, a page at a time, so that a large run is never held whole."""
    cursor = None
    while True:
        path = run_path(run_id, "/results", limit=limit, cursor=cursor, **filters)
        page = server.parse_plain(await server.fetch("GET", path), "items")
        yield page["items"]
        if not (cursor := page["next_cursor"]):
            return


async def follow(server: Server, run_id: str, receive: Callable[[Event], None]) -> Run:
    """Watch a run to its end. A dropped stream resumes where it was."""
    last_id = None

    def remember(event: Event) -> None:
        nonlocal last_id
        last_id = event.id or last_id
        receive(event)

    async def one_stream() -> Run:
        # If the stream fails, the plain request below shows whether the server is down or a proxy drops streams.
        with suppress(Unavailable):
            await read_events(server, run_path(run_id, "/events"), remember, lambda: _QUIET_SECONDS, last_id)
        try:
            return await get_run(server, run_id)
        except Unavailable as error:
            raise TryAgain(error) from None

    while (run := await Retries(count=None, within=PATIENCE_SECONDS).run(one_stream)).status not in TERMINAL:
        await asyncio.sleep(0.5)
    return run


async def store_cases(server: Server, cases: Iterable[dict[str, Any]], runs: int) -> Any:
    """Return the cases if they are small enough to send inline. Otherwise upload them, and return the blob's name."""
    lines = io.BytesIO()
    lines.writelines(dump_json(case) + b"\n" for case in cases)
    blob = lines.getvalue()
    if len(blob) * runs <= MAX_INLINE_CASES_BYTES // 2:
        return list(map(parse_json, blob.splitlines()))
    digest = hashlib.sha256(blob).hexdigest()
    await server.fetch("PUT", f"/blobs/{digest}", blob, headers={"Content-Type": "application/octet-stream"})
    return {"sha256": digest, "size": len(blob), "count": blob.count(b"\n")}
