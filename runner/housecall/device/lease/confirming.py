"""Try regressed cases again, in the rounds that the server asks for."""

import asyncio

from housecall.device.lease.job import Job, Unfinished
from housecall.device.lease.recorder import LeaseRecorder
from housecall.engine.context import RunContext
from housecall.engine.journal import Journal
from housecall.engine.trials import TrialLoop
from housecall.errors import UsageError
from housecall.protocol.suite.targets import WithheldTarget
from housecall.protocol.wire.callbacks import ConfirmReply
from housecall.wording.runs import count

# Kept back from the deadline, to stop the agent and store the run. Lower, and the run ends without a verdict.
_SHARE_TO_FINISH, _LEAST_TO_FINISH, _MOST_TO_FINISH = 0.1, 2, 30
_NO_TIME = 'The deadline left no time for it. Raise "deadline", or pass --deadline.'


async def confirm_regressions(
    job: Job, context: RunContext, trials: TrialLoop, recorder: LeaseRecorder, journal: Journal
) -> str | None:
    """Say why some regression stays unconfirmed, if the server wanted more tries than could be made."""
    reserve = min(max(context.spec.deadline * _SHARE_TO_FINISH, _LEAST_TO_FINISH), _MOST_TO_FINISH)
    has_told = False
    while True:
        await recorder.flush()
        wanted = await job.lease.call("confirm", ConfirmReply)
        if not wanted.tries:
            return None
        if obstacle := _obstacle(context) or trials.failure:
            return obstacle
        if journal.failure or job.draining.is_set():
            raise journal.failure or Unfinished
        if wanted.seconds_left <= reserve:
            return _NO_TIME
        if not has_told:
            cases = count(len(dict(wanted.tries)), "case")
            job.observer.note(f"Trying {cases} again that passed in the baseline, to tell flaky from broken.")
            has_told = True
        try:
            async with asyncio.timeout(wanted.seconds_left - reserve):
                await trials.try_again(wanted.tries)
        except TimeoutError:
            return _NO_TIME
        except UsageError as error:
            trials.failure = str(error)


def _obstacle(context: RunContext) -> str | None:
    if context.spec.side_effects:
        return "The suite has side_effects."
    if isinstance(context.spec.target, WithheldTarget):
        return "A rescore never calls the agent."
    budget = context.project.models.budget
    return budget.stopped if budget else None
