"""How often `compare` is wrong, by seeded simulation, and how its time grows. Exits with 1 if a goal is missed."""

import asyncio
import random
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks.filler import Filler
from housecall.protocol.results.comparison import CaseRecord
from housecall.stats.comparison import ComparedRun, compare
from housecall_server.core.settings import Settings
from housecall_server.entry import embedded

COMPARISONS = 2000
MAX_FALSE_ALARMS = 0.05
MAX_GROWTH = 15


def called_worse(cases: int, repeats: int, drop: float, seed: int) -> float:
    """Each case has its own chance of passing, 0.8 on average. A drop breaks some cases outright."""
    dice = random.Random(seed)

    def tried(chances: Sequence[float]) -> ComparedRun:
        passes = (sum(dice.random() < chance for _ in range(repeats)) for chance in chances)
        return ComparedRun("run", [CaseRecord(str(n), "", passed, repeats) for n, passed in enumerate(passes)])

    worse = 0
    for _ in range(COMPARISONS):
        before = [dice.betavariate(0.8, 0.2) for _ in range(cases)]
        after = [0 if dice.random() < drop / 0.8 else chance for chance in before]
        worse += compare(tried(before), tried(after)).verdict == "worse"
    return worse / COMPARISONS


async def seconds_to_compare(url: str, key: str, trials: int) -> float:
    async with aiohttp.ClientSession(url) as http:
        base, new = Filler(http, key, trials), Filler(http, key, trials)
        for run in (base, new):
            await run.start()
            await run.fill(0, trials)
            await run.send("complete", ok=True)
        times = []
        for _ in range(5):
            started, headers = time.perf_counter(), {"Authorization": f"Bearer {key}"}
            async with http.get(f"/api/v1/eval-runs/{new.id}/compare/{base.id}", headers=headers) as reply:
                if (await reply.json())["shared"] != trials:
                    sys.exit("The comparison did not pair every case.")
            times.append(time.perf_counter() - started)
        return median(times)


def main() -> None:
    print("| Cases | Repeats | Unchanged, called worse | 10 points down, called worse |\n|---|---|---|---|")
    alarms = []
    for repeats in (1, 3):
        for cases in (50, 100, 200):
            alarms.append(called_worse(cases, repeats, 0, seed=cases))
            print(f"| {cases} | {repeats} | {alarms[-1]:.1%} | {called_worse(cases, repeats, 0.1, seed=cases):.0%} |")
    settings = Settings(lease_seconds=3600, offer_seconds=3600)
    with tempfile.TemporaryDirectory() as home, embedded(Path(home), settings) as (url, key):
        small, large = (asyncio.run(seconds_to_compare(url, key, trials)) for trials in (10_000, 100_000))
    print(f"\nTwo runs of 10,000 trials: {small:.2f} s. Of 100,000: {large:.2f} s, {large / small:.1f} times as long.")
    if max(alarms) > MAX_FALSE_ALARMS or large > MAX_GROWTH * small:
        sys.exit(f"Missed a goal: at most {MAX_FALSE_ALARMS:.0%} false alarms, and {MAX_GROWTH} times as long.")


if __name__ == "__main__":
    main()
