"""What a fresh world of 100 records costs each trial of a function. Exits with 1 if the goal is missed.

With a world, each trial also makes two tool calls, changes a record and has a `world_state` check.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Cost, measure, middle

MAX_RATIO = 2.0
SIDES = {"plain": "without a world", "world": "with a fresh world each"}


def compare(folder: Path, trials: int, runs: int) -> tuple[dict[str, Cost], dict[str, int]]:
    """The two take turns, so that a busy spell falls on both. Each starts its server on a new home."""
    costs: dict[str, list[Cost]] = {side: [] for side in SIDES}
    stored = {}
    for turn in range(runs):
        for side in SIDES:
            home = folder / f"home-{side}-{turn}"
            command = [sys.executable, "-P", str(Path(__file__).with_name("worlds_run.py")), side, str(trials)]
            costs[side].append(measure(command, folder, {"PATH": os.environ["PATH"], "HOUSECALL_HOME": str(home)}))
            stored[side] = sum(path.stat().st_size for path in home.rglob("*") if path.is_file())
    return {side: middle(each) for side, each in costs.items()}, stored


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        costs, stored = compare(Path(folder), options.trials, options.runs)
    floor = costs["plain"]
    print(f"| {options.trials:,} trials | Wall | CPU | Peak memory | Stored | Wall ratio | CPU ratio |\n{'|---' * 7}|")
    for side, (wall, cpu, megabytes) in costs.items():
        sizes = f"{megabytes:.0f} MB | {stored[side] / 1e6:.0f} MB"
        ratios = f"{wall / floor.wall:.2f} | {cpu / floor.cpu:.2f}"
        print(f"| {SIDES[side]} | {wall:.2f} s | {cpu:.2f} s | {sizes} | {ratios} |")
    if costs["world"].wall > MAX_RATIO * floor.wall:
        sys.exit(f"Missed the goal: at most {MAX_RATIO:g} times the trials without a world.")


if __name__ == "__main__":
    main()
