"""Does loading a file of cases grow in step with its rows? Goal: ten times the rows in at most 12 times the time."""

import argparse
import csv
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from housecall.suites.load import load_suite

GOAL = 12


def write_cases(path: Path, count: int) -> Path:
    """As Excel saves "CSV UTF-8", with cells that need quotes."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Question", "Answer", "Tags", "Order date"])
        writer.writerows(
            [f'Where is "order {n}", Zoë?\nThanks', f"{n:07}", "post, late", "1/2/26"] for n in range(count)
        )
    return path


def seconds_to_load(path: Path, count: int) -> float:
    """Start-up and imports are left out, since they would flatter the ratio."""
    load_suite(write_cases(path.with_name("warm-up.csv"), 10))
    started = time.process_time()
    (run,) = load_suite(path).runs
    took = time.process_time() - started
    if run.case_count != count or run.inline_cases[-1].expected != f"{count - 1:07}":
        sys.exit(f"{path.name} was misread.")
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000, help="in the smaller file")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    counts = (options.cases, options.cases * 10)
    # The sizes take turns, each in a new process.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        paths = [write_cases(Path(folder, f"{count}.csv"), count) for count in counts]
        rounds = [list(pool.map(seconds_to_load, paths, counts)) for _ in range(options.runs)]
    small, large = (median(times) for times in zip(*rounds, strict=True))
    print(f"{counts[0]:,} cases: {small:.2f} s of CPU. {counts[1]:,} cases: {large:.2f} s.")
    print(f"Ratio {large / small:.1f}, goal at most {GOAL}.")
    sys.exit(0 if large / small <= GOAL else 1)


if __name__ == "__main__":
    main()
