"""Run assert-ai until it ends, hangs, or has no agent to talk to."""

import asyncio
import math
import time
from collections.abc import Mapping
from pathlib import Path

from housecall.errors import UsageError
from housecall.harness.adapter import Adapter
from housecall.harness.folder import CONFIG, Folder
from housecall.harness.install import Install
from housecall.processes.child import CannotStart, Child, describe_exit, start_child
from housecall.waiting import any_of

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
