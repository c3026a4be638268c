"""Does the first page of a run cost more when the run is huge?

python -m benchmarks.dashboard [--trials 100000] [--database-url URL]
"""

import argparse
import asyncio
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks.filler import Filler
from housecall_server.core.settings import Settings
from housecall_server.entry import embedded

SMALL = 100
ROUNDS = 41
GOAL = 2
PAGES = {"all trials": "", "failures": "?outcome=fail"}
# These read every preview of the run, and are reported without a goal.
SCANS = {"breakdown": "?view=breakdown", "search without a match": "?q=nowhere"}


async def compare(http: aiohttp.ClientSession, runs: list[Filler], state: str, name: str, query: str) -> float:
    """The two runs take turns, so that both meet the same load. The first round warms up."""
    times: list[list[float]] = [[], []]
    for _ in range(1 + (ROUNDS if name in PAGES else 3)):
        for run, taken in zip(runs, times, strict=True):
            started = time.perf_counter()
            async with http.get(f"/runs/{run.id}{query}", allow_redirects=False) as reply:
                page = await reply.text()
            taken.append(time.perf_counter() - started)
            if reply.status != 200 or (name in PAGES and 'id="trial-' not in page):
                sys.exit(f"The page of {name} has no rows (status {reply.status}).")
    small, large = (1000 * median(taken[1:]) for taken in times)
    print(f"| {state} | {name} | {small:.1f} ms | {large:.1f} ms | {large / small:.2f} |", flush=True)
    return large / small


async def measure(url: str, key: str, trials: int) -> float:
    async with aiohttp.ClientSession(url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        async with http.post("/api/v1/view-links", json={}, headers={"Authorization": f"Bearer {key}"}) as reply:
            link = (await reply.json())["url"]
        (await http.get(link.removeprefix(url), raise_for_status=True)).close()
        sizes = {Filler(http, key, size): size for size in (SMALL, trials)}
        runs, ratios = list(sizes), []
        print(f"| Run | Page | {SMALL} trials | {trials:,} trials | Ratio |\n|---|---|---|---|---|")
        for run, size in sizes.items():
            await run.start()
            await run.fill(0, size * 4 // 5)
        ratios += [await compare(http, runs, "running", *page) for page in PAGES.items()]
        for run, size in sizes.items():
            await run.fill(size * 4 // 5, size)
            await run.send("complete", ok=True)
        ratios += [await compare(http, runs, "completed", *page) for page in PAGES.items()]
        for page in SCANS.items():
            await compare(http, runs, "completed", *page)
    return max(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--database-url", help="an empty PostgreSQL database; SQLite by default")
    options = parser.parse_args()
    if options.trials < SMALL:
        parser.error(f"--trials must be at least {SMALL}")
    settings = Settings(database_url=options.database_url, lease_seconds=3600, offer_seconds=3600)
    with tempfile.TemporaryDirectory() as home, embedded(Path(home), settings) as access:
        worst = asyncio.run(measure(access.url, access.api_key, options.trials))
    if worst > GOAL:
        sys.exit(f"A first page took {worst:.2f} times as long. The goal is at most {GOAL}.")


if __name__ == "__main__":
    main()
