"""What Housecall costs beside the calls that it makes. Exits with 1 if a goal is missed."""

import argparse
import sys

from benchmarks.measure import Cost, middle
from benchmarks.workload import CONCURRENCY, workload

MAX_RATIO = 1.75
MAX_MEGABYTES = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--latency", type=float, default=50, help="milliseconds for each call")
    parser.add_argument("--concurrency", type=int, default=CONCURRENCY)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    costs: dict[str, list[Cost]] = {"bare loop": [], "housecall": []}
    with workload(options.cases, options.latency) as work:
        # The two take turns, so that a busy spell falls on both. Each Housecall run starts its server on a new home.
        for turn in range(options.runs):
            env = {"HOUSECALL_HOME": str(work.folder / f"home-{turn}")}
            for tool, runs in costs.items():
                runs.append(work.give_to(tool, env, options.concurrency))
    floor, ours = map(middle, costs.values())
    print("| | Wall | CPU | Peak memory | Wall / bare loop |\n|---|---|---|---|---|")
    for tool, (wall, cpu, megabytes) in zip(costs, (floor, ours), strict=True):
        print(f"| {tool} | {wall:.2f} s | {cpu:.2f} s | {megabytes:.0f} MB | {wall / floor.wall:.2f} |")
    if ours.wall > MAX_RATIO * floor.wall or ours.megabytes >= MAX_MEGABYTES:
        sys.exit(f"Missed the goal: at most {MAX_RATIO} times the bare loop, in under {MAX_MEGABYTES} MB.")


if __name__ == "__main__":
    main()
