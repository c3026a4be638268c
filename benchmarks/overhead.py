"""What Housecall costs beside the calls that it makes. Exits with 1 if a goal is missed."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from benchmarks.measure import HOUSECALL, Cost, measure, middle

MAX_RATIO = 1.75
MAX_MEGABYTES = 200


def write_suite(folder: Path, url: str, cases: int) -> None:
    rows = ({"id": f"case-{n}", "input": f"My parcel number {n} has not come."} for n in range(cases))
    (folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "suite.yaml").write_text(
        f"target: {url}/chat\njudge: openai/judge\ncases: cases.jsonl\n"
        "checks: [{type: criteria, criteria: [Asks which order it is]}]\n"
    )


def compare(folder: Path, url: str, options: argparse.Namespace) -> dict[str, Cost]:
    """The two take turns, so that a busy spell falls on both. Each Housecall run starts its server on a new home."""
    concurrency = str(options.concurrency)
    commands = {
        "bare loop": [sys.executable, str(Path(__file__).with_name("bare_loop.py")), url, "cases.jsonl", concurrency],
        "housecall run": [HOUSECALL, "run", "suite.yaml", "--concurrency", concurrency, "--json"],
    }
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for turn in range(options.runs):
        env = {"PATH": os.environ["PATH"], "HOUSECALL_HOME": str(folder / f"home-{turn}")}
        for name, command in commands.items():
            costs[name].append(measure(command, folder, env | {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "x"}))
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/calls") as reply:
                calls = json.load(reply)
            if calls != {"agent": options.cases, "judge": options.cases}:
                sys.exit(f"{name} made the calls {calls}, and not {options.cases} of each.")
    return {name: middle(runs) for name, runs in costs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--latency", type=float, default=50, help="milliseconds for each call")
    parser.add_argument("--concurrency", type=int, default=32)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    mock_command = [sys.executable, "-m", "benchmarks.mock", str(options.latency)]
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(mock_command, stdout=subprocess.PIPE) as mock:
        try:
            assert mock.stdout
            url = mock.stdout.readline().decode().strip()
            write_suite(Path(folder), url, options.cases)
            costs = compare(Path(folder), url, options)
        finally:
            mock.terminate()
    floor, ours = costs.values()
    print("| | Wall | CPU | Peak memory | Wall / bare loop |\n|---|---|---|---|---|")
    for name, (wall, cpu, megabytes) in costs.items():
        print(f"| {name} | {wall:.2f} s | {cpu:.2f} s | {megabytes:.0f} MB | {wall / floor.wall:.2f} |")
    if ours.wall > MAX_RATIO * floor.wall or ours.megabytes >= MAX_MEGABYTES:
        sys.exit(f"Missed the goal: at most {MAX_RATIO} times the bare loop, in under {MAX_MEGABYTES} MB.")


if __name__ == "__main__":
    main()
