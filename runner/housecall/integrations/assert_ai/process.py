"""Run assert-ai until it ends or hangs, and read from its files how far it has come."""

import asyncio
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from housecall.errors import UsageError
from housecall.integrations.assert_ai.endpoint import Adapter
from housecall.integrations.assert_ai.folder import CONFIG, Folder
from housecall.integrations.assert_ai.install import Install
from housecall.protocol.results.trials import Outcome
from housecall.protocol.text import parse_json
from housecall.protocol.wire.callbacks import Progress
from housecall.system.processes.child import CannotStart, Child, describe_exit, start_child
from housecall.system.waiting import any_of


class _Rows:
    """Follows a file that grows, and that a resumed run may begin anew."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder = folder
        self._name = name
        self._read = 0
        self.count = 0

    def new(self, size: int) -> Iterator[bytes]:
        if size < self._read:
            self._read = self.count = 0
        for line in self._folder.lines(self._name, self._read):
            self._read += len(line)
            self.count += 1
            yield line


class Gauge:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._rows = {name: _Rows(folder, name) for name in ("test_set.jsonl", "inference_set.jsonl", "scores.jsonl")}
        self.progress = Progress(stage="systematize")

    def read(self) -> list[tuple[str, Outcome]]:
        """Bring `progress` up to date, and give the cases that were judged since. This blocks."""
        stamps = self._folder.stamps()
        judged = []
        for name, rows in self._rows.items():
            for line in rows.new(stamps.get(name, (0, 0))[0]):
                if name == "scores.jsonl":
                    with suppress(ValueError, LookupError, TypeError, AttributeError):
                        judged.append(_glance(parse_json(line)))
        cases, answered, scored = (rows.count for rows in self._rows.values())
        if cases and (scored or answered >= cases):
            self.progress = Progress(stage="judge", cases_done=scored, cases_total=cases)
        elif cases:
            self.progress = Progress(stage="inference", cases_done=answered, cases_total=cases)
        elif "taxonomy.json" in stamps:
            self.progress = Progress(stage="test_set", cases_total=self._folder.spec.case_count)
        return judged


def _glance(row: Any) -> tuple[str, Outcome]:
    """For the progress line only. The server reads the outcomes that count."""
    if row["judge_status"] != "ok":
        return str(row["test_case_id"]), "unscored"
    return str(row["test_case_id"]), "fail" if True in row["verdict"]["dimensions"].values() else "pass"


STALL_VARIABLE = "HOUSECALL_EVAL_STALL_SECONDS"
# Too low kills it while a slow model writes the cases; too high holds a CI job that will never finish.
_STALL_SECONDS = 600.0


def stall_seconds(env: Mapping[str, str]) -> float:
    try:
        seconds = float(env.get(STALL_VARIABLE) or _STALL_SECONDS)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise UsageError(f"{STALL_VARIABLE} must be a number of seconds above 0. Correct it, or unset it.")
    return seconds


async def run_harness(
    install: Install, folder: Folder, adapter: Adapter, env: Mapping[str, str], log: Path
) -> str | None:
    """Why it failed, if it did. However this ends, the process and its descendants are gone."""
    patience = stall_seconds(env)
    command = [str(install.python), "-m", "assert_ai.cli", "run", "--config", CONFIG]
    try:
        async with start_child(command, cwd=folder.path, env=env, log=log) as child:
            await any_of(child.wait(), adapter.hopeless.wait(), _stalled(child, folder, adapter, patience))
            code, last_lines = child.returncode, child.last_lines()
    except CannotStart as error:
        return str(error)
    if adapter.hopeless.is_set():
        return str(adapter.last_failure)
    if code is None:
        what = f"did nothing for {patience:g} s, and was stopped. If its models are that slow, raise {STALL_VARIABLE}."
    elif code:
        what = f"{describe_exit(code)}."
    elif not any(folder.lines("scores.jsonl")):
        what = "exited with code 0, and scored no case."
    else:
        return None
    return f"assert-ai {what} " + (f"Its last lines:\n{last_lines}" if last_lines else "It printed nothing.")


async def _stalled(child: Child, folder: Folder, adapter: Adapter, patience: float) -> None:
    """Return once it has printed nothing, written nothing and asked the agent nothing for that long."""
    seen, since = None, time.monotonic()
    while time.monotonic() - since < patience:
        await asyncio.sleep(min(patience / 4, 1))
        stamps = folder.stamps()
        stamps.pop("manifest.json", None)  # a thread of its own rewrites that, also when the work has hung
        signs = stamps, child.stderr.last_lines(), child.stdout.last_lines(), adapter.answers, adapter.failures
        if signs != seen or adapter.busy:
            seen, since = signs, time.monotonic()
