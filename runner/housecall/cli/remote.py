"""Follow runs that execute on the team's runners, through to their report and exit code."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path

from housecall.cli.connected import connected
from housecall.cli.console import command_name, say
from housecall.cli.reporting import Outputs, report_session
from housecall.cli.watching import watch_run
from housecall.device.remote import queue
from housecall.device.server import Server
from housecall.errors import INTERRUPTED, HousecallError
from housecall.protocol.runs import Run
from housecall.stats.gate import exit_code
from housecall.suites.load import Overrides, load_suite


def run_remotely(
    paths: Sequence[Path], overrides: Overrides, labels: Mapping[str, str], device_id: str | None, outputs: Outputs
) -> int:
    """A target's name is left for the runner to look up, so this project's housecall.yaml stays here."""
    suites = [load_suite(path, overrides) for path in paths]
    for warning in (warning for suite in suites for warning in suite.warnings):
        say(f"Warning: {warning}", "yellow")

    async def body(server: Server) -> int:
        queued = await queue(server, [spec for suite in suites for spec in suite.runs], labels, device_id)
        return await follow_to_the_end(server, queued.runs, outputs)

    return connected(body)


async def follow_to_the_end(server: Server, runs: Sequence[Run], outputs: Outputs) -> int:
    for run in runs:
        say(f"Queued run {run.id}: {run.url}")
    try:
        ended = [await watch_run(server, run, verbose=outputs.verbose) for run in runs]
        code = exit_code(run.gate for run in ended)
        await report_session(server, runs[0].session_id, ended, code, outputs)
    except asyncio.CancelledError:
        say(f"Interrupted. {_goes_on(runs)}")
        return INTERRUPTED
    except HousecallError as error:
        raise HousecallError(f"{error}\n{_goes_on(runs)}") from None
    return code


def _goes_on(runs: Sequence[Run]) -> str:
    housecall = command_name()
    lines = [f"  {housecall} runs watch {run.id}    (or: {housecall} runs cancel {run.id})" for run in runs]
    return "\n".join(["What was queued goes on without this command. Follow it again with:", *lines])
