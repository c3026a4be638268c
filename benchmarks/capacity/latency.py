"""Does a run take longer from its submission to its runner when many of the team's runners are connected?"""

import asyncio
import sys
import time
from collections.abc import Callable
from functools import partial

from benchmarks.capacity.rig import NewRig, Rig, each_database, parser_for
from benchmarks.capacity.turns import compare_times

GOAL = 2
# The last runner to connect is the hard one to find.
ROUTES: dict[str, Callable[[int], dict[str, object]]] = {
    "any runner": lambda last: {},
    "one device": lambda last: {"device_id": f"device-{last}"},
    "one label": lambda last: {"labels": {"number": str(last)}},
}


async def seconds_to_reach(route: str, rig: Rig) -> float:
    started = time.perf_counter()
    queueing = asyncio.create_task(rig.queue(**ROUTES[route](len(rig.streams) - 1)))
    job = await rig.next_job()
    took = time.perf_counter() - started
    await queueing
    await rig.execute(job)
    return took


async def measure(database: str, new_rig: NewRig, count: int, rounds: int) -> float:
    async with new_rig() as alone, new_rig() as crowded:
        await alone.connect(1)
        await crowded.connect(count)
        ratios = [
            await compare_times(f"{database} | {route}", (alone, crowded), partial(seconds_to_reach, route), rounds)
            for route in ROUTES
        ]
    return max(ratios)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--runners", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=101)
    options = parser.parse_args()
    print(f"| Database | A run for | 1 runner | {options.runners:,} runners | Ratio |\n|---|---|---|---|---|")
    worst = max(
        asyncio.run(measure(*database, options.runners, options.rounds)) for database in each_database(options.database)
    )
    if worst > GOAL:
        sys.exit(f"A run took {worst:.2f} times as long to reach its runner. The goal is at most {GOAL}.")


if __name__ == "__main__":
    main()
