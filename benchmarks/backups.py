"""The memory of `admin backup` and `admin restore`, with some results and with ten times as many."""

import argparse
import asyncio
import os
import sys
import tempfile
from pathlib import Path

import aiohttp

from benchmarks.filler import Filler
from benchmarks.measure import HOUSECALL, Cost, measure

# Ten times the results may take this many times the memory.
GOAL = 1.25


async def _fill(home: Path, trials: int) -> None:
    from housecall_server.entry import embedded

    with embedded(home) as access:
        async with aiohttp.ClientSession(access.url) as http:
            filler = Filler(http, access.api_key, trials)
            await filler.start()
            await filler.fill(0, trials)
            await filler.send("complete", ok=True)


def _costs(folder: Path) -> dict[str, Cost]:
    def cost(command: str, home: str) -> Cost:
        env = {"PATH": os.environ["PATH"], "HOUSECALL_HOME": str(folder / home)}
        return measure([HOUSECALL, "admin", command, "backup.zip"], folder, env)

    return {"backup": cost("backup", "old"), "restore": cost("restore", "new")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000, help="of the smaller run")
    parser.add_argument("--fill", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.fill:
        return asyncio.run(_fill(options.fill, options.trials))
    sizes = []
    for trials in (options.trials, 10 * options.trials):
        with tempfile.TemporaryDirectory() as name:
            # In a child, since a process's peak memory starts at its parent's.
            fill = [sys.executable, "-m", "benchmarks.backups", "--trials", str(trials), "--fill", f"{name}/old"]
            measure(fill, Path(name), {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parents[1])})
            sizes.append(_costs(Path(name)))
        for command, cost in sizes[-1].items():
            print(f"{command} of {trials:,} results: {cost.cpu:.1f} s of CPU, {cost.megabytes:.0f} MB")
    ratio = max(sizes[1][command].megabytes / sizes[0][command].megabytes for command in sizes[0])
    print(f"Ten times the results take {ratio:.2f} times the memory. The goal is at most {GOAL}.")
    sys.exit(ratio > GOAL)


if __name__ == "__main__":
    main()
