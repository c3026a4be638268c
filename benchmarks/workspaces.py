"""What sandboxed `cmd:` trials cost beside a shell loop that does the same. Exits with 1 if the goal is missed.

A trial fills a fresh folder, runs an agent in bubblewrap, takes a diff, looks into a file, and runs a check in
bubblewrap. The loop starts the very command line that Housecall does, and has as many trials in flight.
"""

import argparse
import asyncio
import json
import os
import shlex
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import HOUSECALL, Cost, measure, middle
from housecall.system.processes.sandbox import find_sandbox

MAX_RATIO = 3.0

AGENT = "cat >> notes.txt"
CHECK = "grep -q parcel notes.txt"
START = "Notes\n"

_LOOP = """set -e
root=$(mktemp -d "$PWD/loop.XXXXXX")
lane() {{
    for n in $(seq "$1" {concurrency} {trials}); do
        work=$root/$n/workspace
        mkdir -p "$work" "$root/$n/before"
        printf %s {start} > "$work/notes.txt"
        printf %s {start} > "$root/$n/before/notes.txt"
        echo "parcel $n" | {agent}
        diff -ru "$root/$n/before" "$work" >> "$root/diffs" || true
        grep -q "parcel $n" "$work/notes.txt"
        {check}
        rm -r "$root/$n"
        echo passed
    done
}}
for first in $(seq {concurrency}); do lane "$first" & done
wait
"""


def write_suite(folder: Path, trials: int) -> None:
    cases = [
        {
            "input": f"parcel {n}",
            "setup": {"notes.txt": START},
            "checks": [{"type": "file_contains", "path": "notes.txt", "value": f"parcel {n}"}],
        }
        for n in range(1, trials + 1)
    ]
    suite = {"target": f"cmd:{AGENT}", "sandbox": "required", "checks": [{"type": "command", "run": CHECK}]}
    (folder / "suite.json").write_text(json.dumps(suite | {"cases": cases}))


def write_loop(folder: Path, env: dict[str, str], trials: int, concurrency: int) -> None:
    sandbox = asyncio.run(find_sandbox(env, hidden=[folder]))
    if not sandbox.confined:
        sys.exit(f"This benchmark needs the sandbox, and {sandbox.why_not}.")

    workspace = folder.resolve() / "workspace"  # stands for each trial's own

    def confined(command: str) -> str:
        words = sandbox.wrap(command, cwd=workspace, env=env)
        return " ".join('"$work"' if word == str(workspace) else shlex.quote(word) for word in words)

    parts = {"start": shlex.quote(START), "agent": confined(AGENT), "check": confined(CHECK)}
    (folder / "loop.sh").write_text(_LOOP.format(trials=trials, concurrency=concurrency, **parts))


def compare(folder: Path, options: argparse.Namespace) -> tuple[Cost, Cost]:
    """The two take turns, so that a busy spell falls on both. Each Housecall run starts its server on a new home."""
    env = {"PATH": options.path}
    write_suite(folder, options.trials)
    write_loop(folder, env, options.trials, options.concurrency)
    run = [HOUSECALL, "run", "suite.json", "--concurrency", str(options.concurrency), "--output", "report.json"]
    loops, ours = [], []
    for turn in range(options.runs):
        loops.append(measure(["sh", "loop.sh"], folder, env))
        _require("The shell loop", (folder / "output.log").read_text().split().count("passed"), options.trials)
        ours.append(measure(run, folder, env | {"HOUSECALL_HOME": str(folder / f"home-{turn}")}))
        results = json.loads((folder / "report.json").read_text())["runs"][0]["results"]
        whole = [each for each in results if each["workspace"]["confined"] and "+parcel" in each["workspace"]["diff"]]
        _require("Housecall", sum(each["outcome"] == "pass" for each in whole), options.trials)
    return middle(loops), middle(ours)


def _require(who: str, passed: int, trials: int) -> None:
    if passed != trials:
        sys.exit(f"{who} passed {passed} trials in the sandbox, and not {trials}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--concurrency", type=int, default=8)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--path", default=os.environ["PATH"], help="PATH for both, whose tools each sandbox mounts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        floor, ours = compare(Path(folder), options)
    # No CPU time: the kernel does not add a sandbox's to that of whoever started it.
    print("| | Wall | Peak memory | Wall / shell loop |\n|---|---|---|---|")
    for name, (wall, _, megabytes) in {"shell loop": floor, "housecall run": ours}.items():
        print(f"| {name} | {wall:.2f} s | {megabytes:.0f} MB | {wall / floor.wall:.2f} |")
    if ours.wall > MAX_RATIO * floor.wall:
        sys.exit(f"Missed the goal: at most {MAX_RATIO:g} times the shell loop.")


if __name__ == "__main__":
    main()
