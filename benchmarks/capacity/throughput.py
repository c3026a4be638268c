"""How many whole runs a second does one server take through its API, with few runners and with many?

A run is submitted, leased down a stream, acknowledged, planned, given its one result and completed.
"""

import asyncio
import sys
import time
from functools import partial

from sqlalchemy import func, select

from benchmarks.capacity.rig import NewRig, Rig, each_database, parser_for
from benchmarks.capacity.turns import medians
from housecall_server.core.tables.runs import runs

FEW = 8
GOAL = 0.8


async def runs_a_second(count: int, rig: Rig) -> float:
    """As many runs are under way as there are runners."""
    left = iter(range(count))

    async def keep_one_under_way() -> None:
        for _ in left:
            await rig.queue()
            await rig.execute(await rig.next_job())

    started = time.perf_counter()
    await asyncio.gather(*(keep_one_under_way() for _ in rig.streams))
    return count / (time.perf_counter() - started)


async def measure(database: str, new_rig: NewRig, many: int, count: int, rounds: int) -> float:
    async with new_rig() as small, new_rig() as large:
        await small.connect(FEW)
        await large.connect(many)
        with_few, with_many = await medians((small, large), partial(runs_a_second, count), rounds)
        for rig in (small, large):
            with rig.transaction() as db:
                done = db.scalar(select(func.count()).where(runs.c.status == "completed", runs.c.attempt == 1))
            if done != count * (1 + rounds):
                sys.exit(f"Only {done} of {count * (1 + rounds)} runs were completed under their first lease.")
    print(f"| {database} | {with_few:.0f} runs/s | {with_many:.0f} runs/s | {with_many / with_few:.2f} |", flush=True)
    return with_many / with_few


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--runners", type=int, default=128)
    parser.add_argument("--runs", type=int, default=256, help="in each round")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    print(f"| Database | {FEW} runners | {options.runners} runners | Ratio |\n|---|---|---|---|")
    worst = min(
        asyncio.run(measure(*database, options.runners, options.runs, options.rounds))
        for database in each_database(options.database)
    )
    if worst < GOAL:
        sys.exit(f"With {options.runners} runners the rate was {worst:.2f} times as high. The goal is at least {GOAL}.")


if __name__ == "__main__":
    main()
