"""How far a generated file raises the runner's and the server's peak memory. Exits with 1 if past its size."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.measure import HOUSECALL, measure

MIB = 2**20
# The text is one line with a key in it again and again, which is the most work for redaction.
WRITERS = {
    "binary": "head -c {size} /dev/urandom",
    "text": "yes \"word $SOME_API_KEY\" | tr '\\n' ' ' | head -c {size}",
}


def peaks(folder: Path, kind: str, size: int) -> tuple[float, float]:
    """In bytes, of a runner and of a new server, which also has to give the file back."""
    write = WRITERS[kind].format(size=size)
    case = {"input": "Write it.", "checks": [{"type": "file_not_empty", "path": "made"}]}
    suite = {"target": f'cmd:{write} > "$HOUSECALL_OUTPUT_DIR/made"', "sandbox": "off", "cases": [case]}
    (folder / "suite.json").write_text(json.dumps(suite))
    env = {"PATH": os.environ["PATH"], "HOUSECALL_HOME": str(folder / "server")}
    quiet = subprocess.DEVNULL
    server = subprocess.Popen([HOUSECALL, "serve", "--port", "0"], env=env, stdout=quiet, stderr=quiet)
    try:
        url, key = wait_for(server, folder / "server" / "server.json")
        env |= {"HOUSECALL_HOME": str(folder / "runner"), "HOUSECALL_URL": url, "HOUSECALL_API_KEY": key}
        command = [HOUSECALL, "run", "suite.json", "--output", "report.json"]
        runner = measure(command, folder, env | {"SOME_API_KEY": "0123456789"})  # as long as its mask
        require_stored(json.loads((folder / "report.json").read_text()), url, key, size)
    finally:
        server.terminate()
        _, status, usage = os.wait4(server.pid, 0)
        server.returncode = os.waitstatus_to_exitcode(status)
    return runner.megabytes * 1e6, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def wait_for(server: subprocess.Popen[bytes], record: Path) -> tuple[str, str]:
    deadline = time.monotonic() + 120
    while not record.exists():
        if time.monotonic() > deadline:
            sys.exit(f"The server, process {server.pid}, did not come up.")
        time.sleep(0.05)
    written = json.loads(record.read_text())
    return written["url"], written["api_key"]


def require_stored(report: dict[str, Any], url: str, key: str, size: int) -> None:
    (run,) = report["runs"]
    (file,) = run["results"][0]["files"]
    address = f"{url}/api/v1/eval-runs/{run['id']}/files/{file['sha256']}"
    request = urllib.request.Request(address, headers={"Authorization": f"Bearer {key}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        if (hashlib.file_digest(reply, "sha256").hexdigest(), file["size"]) != (file["sha256"], size):
            sys.exit("The server did not give back the file that was generated.")


def typical(kind: str, size: int, runs: int) -> list[float]:
    found = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            found.append(peaks(Path(folder), kind, size))
    return [median(side) for side in zip(*found, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=float, default=25)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    size, missed = int(options.mebibytes * MIB), False
    print("| File | Side | Peak with 1 KiB | Peak with the file | Rise / file's size |\n|---|---|---|---|---|")
    for kind in WRITERS:
        small, large = typical(kind, 1024, options.runs), typical(kind, size, options.runs)
        for side, before, after in zip(("runner", "server"), small, large, strict=True):
            missed |= after - before > size
            print(
                f"| {kind} | {side} | {before / MIB:.1f} MiB | {after / MIB:.1f} MiB | {(after - before) / size:.2f} |"
            )
    if missed:
        sys.exit("Missed the goal: neither side's peak memory rises by more than the file's size.")


if __name__ == "__main__":
    main()
