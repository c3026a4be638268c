"""Carry a local eval session through to its report and exit code."""

from contextlib import suppress

from housecall.cli.console import command_name, complain, say
from housecall.cli.interrupts import Aborted, Interrupts
from housecall.cli.progress import Progress
from housecall.cli.reporting import Outputs, report_session
from housecall.device.local_run import LocalSession
from housecall.device.runs import get_run
from housecall.errors import INTERRUPTED, HousecallError
from housecall.stats.gate import exit_code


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
