"""One agent call and one judge call a case, against the mock: the work that the speed benchmarks give every tool."""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import Template

from benchmarks.measure import HOUSECALL, Cost, measure

CONCURRENCY = 32

_HERE = Path(__file__).parent
_PEERS = _HERE.parent / ".tools" / "peers" / "bin"
_COMMANDS = {
    "bare loop": [sys.executable, str(_HERE / "bare_loop.py"), "$url", "cases.jsonl", "$n"],
    "housecall": [HOUSECALL, "run", "suite.yaml", "--concurrency", "$n", "--json"],
    "promptfoo": [
        *(str(_PEERS / "promptfoo"), "eval", "--config", "promptfoo.yaml", "--max-concurrency", "$n"),
        *("--no-cache", "--no-table", "--no-progress-bar"),
    ],
    "Inspect": [
        *(str(_PEERS / "inspect"), "eval", "parcels.py", "--model", "openai/judge", "-M", "responses_api=false"),
        *("--max-connections", "$n", "--max-samples", "$n", "--display", "none"),
    ],
}


@dataclass(frozen=True)
class Workload:
    folder: Path
    url: str
    cases: int

    def give_to(self, tool: str, env: Mapping[str, str] | None = None, concurrency: int = CONCURRENCY) -> Cost:
        """Ends the benchmark unless the tool succeeds, and makes exactly the calls that it should."""
        command: Sequence[str] = [Template(word).substitute(url=self.url, n=concurrency) for word in _COMMANDS[tool]]
        shared = {
            "PATH": os.pathsep.join([str(_PEERS), os.environ["PATH"]]),
            "HOME": str(self.folder),
            "HOUSECALL_HOME": str(self.folder / "home"),
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "x",
            "PROMPTFOO_DISABLE_TELEMETRY": "1",
            "PROMPTFOO_DISABLE_UPDATE": "1",
        }
        cost = measure(command, self.folder, {**shared, **(env or {})})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/calls") as reply:
            calls = json.load(reply)
        if calls != {"agent": self.cases, "judge": self.cases}:
            sys.exit(f"{tool} made the calls {calls}, and not {self.cases} of each.")
        return cost


@contextmanager
def workload(cases: int, milliseconds: float) -> Iterator[Workload]:
    command = [sys.executable, "-m", "benchmarks.mock", str(milliseconds)]
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command, stdout=subprocess.PIPE) as mock:
        try:
            assert mock.stdout
            url = mock.stdout.readline().decode().strip()
            _write(Path(folder), url, cases)
            yield Workload(Path(folder), url, cases)
        finally:
            mock.terminate()


def _write(folder: Path, url: str, cases: int) -> None:
    inputs = [f"My parcel number {n} has not come." for n in range(cases)]
    rows = (json.dumps({"id": f"case-{n}", "input": text}) for n, text in enumerate(inputs))
    (folder / "cases.jsonl").write_text("".join(f"{row}\n" for row in rows))
    (folder / "cases.csv").write_text("".join(f"{text}\n" for text in ["input", *inputs]))
    (folder / "suite.yaml").write_text(
        f"target: {url}/chat\njudge: openai/judge\ncases: cases.jsonl\n"
        "checks: [{type: criteria, criteria: [Asks which order it is]}]\n"
    )
    for source, name in (("promptfoo.yaml", "promptfoo.yaml"), ("inspect_task.txt", "parcels.py")):
        (folder / name).write_text(Template((_HERE / "peers" / source).read_text()).substitute(url=url))
