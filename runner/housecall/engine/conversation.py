"""The paid half of a trial: a driver talks to a target."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from housecall.behaviors.simulated_user import UserFailed
from housecall.engine.drivers import Driver
from housecall.pauses import pauses_so_far
from housecall.protocol.base import Envelope
from housecall.protocol.cases import Message
from housecall.protocol.files import GeneratedFile
from housecall.protocol.results import CheckResult, Exchange, Usage, WorkspaceRecord
from housecall.protocol.text import as_text, well_formed
from housecall.protocol.traces import TraceRecord
from housecall.protocol.world_record import WorldRecord
from housecall.targets.base import (
    AgentError,
    AgentOutOfReach,
    AgentUnreachable,
    NotTheAgentsFault,
    Target,
    TargetFailure,
    TrialContext,
)

_PAUSED = "The runner was paused until the time for this answer had run out. To pause a run, use Ctrl-C and --resume."


class Breakdown(Envelope):
    """Why a conversation ended early, and at which input."""

    outcome: Literal["error", "unscored"]
    message: str
    input: Any = None
    usage: Usage | None = None
    seconds: float | None = None  # of a turn that timed out, without which the slowest trials would have no time
    unreached: bool = False
    for_any_case: bool = False
    may_be_misread: bool = False
    was_refused: bool = False
    fatal: bool = False
    log: str | None = None


class Conversed(Envelope):
    """`checked` holds the checks that ran between turns, by their place. `stopped` if one of them ended the trial.

    With `checked_as`, they are another run's, and count only for the case and checks that have this hash.
    """

    transcript: list[Exchange] = Field(default_factory=list)
    breakdown: Breakdown | None = None
    driver_usage: Usage | None = None
    checked: dict[int, CheckResult] = Field(default_factory=dict)
    checked_as: str | None = None
    stopped: bool = False
    files: list[GeneratedFile] = Field(default_factory=list)
    workspace: WorkspaceRecord | None = None
    world: WorldRecord | None = None
    trace: TraceRecord | None = None

    @property
    def never_began(self) -> bool:
        """The driver gave no first turn, which tells nothing of the agent."""
        return not self.transcript and self.breakdown is not None and self.breakdown.input is None

    @property
    def reached_the_agent(self) -> bool:
        return bool(self.transcript) or not (self.breakdown and self.breakdown.unreached)


async def converse(driver: Driver, target: Target, trial: TrialContext, history: Sequence[Message]) -> Conversed:
    """Whatever goes wrong costs this trial only."""
    transcript: list[Exchange] = []
    said = list(history)
    message = breakdown = None
    pauses = pauses_so_far()
    try:
        message = await driver.next_input(transcript)
        async with target.converse(trial) as conversation:
            while message is not None:
                if transcript:
                    said.append(Message(role="user", content=as_text(transcript[-1].input)))
                    said.append(Message(role="assistant", content=as_text(transcript[-1].output)))
                pauses = pauses_so_far()
                answer = await conversation.send(message, tuple(said))
                transcript.append(Exchange(input=message, **vars(answer)))
                message = await driver.next_input(transcript)
    except UserFailed as failure:
        breakdown = Breakdown(outcome="unscored", message=well_formed(str(failure)), fatal=failure.fatal)
    except TargetFailure as failure:
        timed_out = str(failure).startswith("Timeout:")
        if pauses_so_far() > pauses and timed_out:
            failure = NotTheAgentsFault(_PAUSED, usage=failure.usage, log=failure.log)
        breakdown = Breakdown(
            outcome="error" if isinstance(failure, AgentError) else "unscored",
            message=well_formed(str(failure)),
            input=message,
            usage=failure.usage,
            seconds=trial.timeout if timed_out and isinstance(failure, AgentError) else None,
            log=failure.log,
            unreached=isinstance(failure, AgentUnreachable),
            for_any_case=isinstance(failure, AgentOutOfReach),
            may_be_misread=isinstance(failure, AgentError) and failure.may_be_misread,
            was_refused=isinstance(failure, AgentError) and failure.was_refused,
            fatal=isinstance(failure, NotTheAgentsFault) and failure.fatal,
        )
    except Exception as error:
        why = well_formed(f"Housecall failed while calling the agent: {type(error).__name__}: {error}")
        breakdown = Breakdown(outcome="unscored", message=why, input=message)
    return Conversed(transcript=transcript, breakdown=breakdown, driver_usage=driver.usage)
