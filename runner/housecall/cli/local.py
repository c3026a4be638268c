"""Carry a local eval session through to its report and exit code."""

import os
from contextlib import suppress
from pathlib import Path

from housecall.cli.console import command_name, complain, say
from housecall.cli.interrupts import Aborted, Interrupts
from housecall.cli.progress import Progress
from housecall.cli.reporting import Outputs, report_session
from housecall.device import local_run
from housecall.device.connect import connect
from housecall.device.local_run import LocalSession
from housecall.device.records import NothingToResume, Records
from housecall.device.runs import find_run, get_run
from housecall.device.server import Server
from housecall.errors import INTERRUPTED, HousecallError
from housecall.home import find_home
from housecall.protocol.runs import RetryRequest, Run
from housecall.stats.gate import exit_code


async def start(order: local_run.Order, outputs: Outputs) -> int:
    progress = Progress(verbose=outputs.verbose)
    async with local_run.start(order, find_home(), os.environ, progress) as session:
        return await conduct(session, progress, outputs)


async def resume(project: Path, reference: str | None, outputs: Outputs) -> int:
    home, progress = find_home(), Progress(verbose=outputs.verbose)
    try:
        record = Records(home).find(project, reference)
    except NothingToResume:
        if reference is None:
            raise
        # It may be a retry that was queued over the API, which this device has yet to hear of.
        async with connect(home, os.environ) as server:
            run = await find_run(server, reference)
            if not (run.local and run.parent_run_id and run.status == "queued"):
                raise
            return await retry(server, run, None, outputs)
    async with local_run.resume(record, home, os.environ, progress) as session:
        return await conduct(session, progress, outputs)


async def retry(server: Server, run: Run, request: RetryRequest | None, outputs: Outputs) -> int:
    progress = Progress(verbose=outputs.verbose)
    async with local_run.retry(server, run, request, find_home(), os.environ, progress) as session:
        return await conduct(session, progress, outputs)


async def conduct(session: LocalSession, progress: Progress, outputs: Outputs) -> int:
    interrupts = Interrupts()
    try:
        ended = await interrupts.guard(session.work(progress, interrupts.draining))
        code, what = INTERRUPTED, "Interrupted"
    except Aborted:
        ended, code, what = False, INTERRUPTED, "Interrupted"
    except HousecallError as error:
        complain(error)
        ended, code, what = False, HousecallError.exit_code, "The run is not finished"
    if ended:
        return await _report(session, None, outputs)
    if outputs.json or outputs.file:
        with suppress(HousecallError):
            await _report(session, code, outputs)
    say(f"{what}. Its answers so far are kept. Go on with: {command_name()} run --resume {session.record.run_ids[0]}")
    return code


async def _report(session: LocalSession, code: int | None, outputs: Outputs) -> int:
    try:
        runs = [await get_run(session.server, run_id) for run_id in session.record.run_ids]
        code = exit_code(run.gate for run in runs) if code is None else code
        await report_session(session.server, session.record.id, runs, code, outputs)
    except HousecallError as error:
        # Whatever it was, exit 2 would claim that nothing had run.
        raise HousecallError(str(error)) from None
    return code
