"""Show the progress of a run that executes somewhere else."""

import asyncio
from contextlib import suppress

from housecall.cli.progress import Progress
from housecall.device.runs import follow, get_run
from housecall.device.server import Server, Unavailable
from housecall.net.sse import Event
from housecall.protocol.runs import TERMINAL, ResultsEvent, Run
from housecall.reports.wording import doing, run_title
from housecall.waiting import running

# Why a run waits changes without an event, as runners come and go.
_WAITING_SECONDS = 3


async def watch_run(server: Server, run: Run, *, verbose: bool) -> Run:
    """The run, once it has ended."""
    if run.status in TERMINAL:
        return run
    progress = Progress(verbose=verbose)

    def receive(event: Event) -> None:
        if event.name == "results":
            for trial in server.parse(event.data.encode(), ResultsEvent).results:
                progress.finished(trial.case_id, trial.outcome)

    async def explain_waits() -> None:
        said = None
        while True:
            with suppress(Unavailable):
                waiting = (await get_run(server, run.id)).waiting
                if waiting and waiting != said:
                    progress.say(f"Run {run.id} is queued. {waiting}")
                said = waiting
            await asyncio.sleep(_WAITING_SECONDS)

    title = run_title(run.suite, run.run, run.target)
    waits = run.status == "queued" and not run.rescored
    heading = f"Following {title}" if waits else doing(title, rescoring=run.rescored)
    progress.began(heading, run.summary.trials, 0)
    try:
        async with running(explain_waits()):
            return await follow(server, run.id, receive)
    finally:
        progress.ended()
