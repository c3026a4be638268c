"""Use a trial's spans as evidence. If a trace is required and is not complete, the trial cannot pass."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from housecall.engine.check_runner import CheckRunner
from housecall.engine.context import RunContext
from housecall.engine.conversation.checkpoints import Checkpoints
from housecall.engine.conversation.environment import run_conversation
from housecall.engine.conversation.turns import Checkpoint, ConversationFailure, ConversationResult
from housecall.engine.failures import TraceMissing
from housecall.engine.grading import Graded, OnWait, grade_trial
from housecall.evidence.tool_calls import merge
from housecall.protocol.results.trials import Answer, ToolCall
from housecall.protocol.suite.cases import Case, Message
from housecall.targets.base import AgentError, AgentUnreachable, Conversation, Target, TrialContext, TrialWorld

if TYPE_CHECKING:
    from housecall.evidence.traces.receiver import Receiver
    from housecall.evidence.traces.trace import Trace


# For the spans of a turn that failed. They explain the error and decide nothing, so they are not worth a long wait.
_AFTER_AN_ERROR_SECONDS = 1.0


async def run_traced_conversation(
    context: RunContext, target: Target, case: Case, trial: TrialContext, checkpoints: Checkpoints
) -> ConversationResult:
    """Tracing wraps the target first. A world wraps that, and replaces spans of its own tools with its log."""
    receiver = context.receiver
    assert receiver
    trial = replace(trial, variables={**trial.variables, **receiver.variables, "TRACEPARENT": trial.traceparent})
    earlier = checkpoints.earlier.so_far.trace if checkpoints.earlier else None

    async def add_trace(checkpoint: Checkpoint) -> None:
        checkpoint.so_far.trace = trace.record().after(earlier)

    checkpoints.parts.append(add_trace)
    with receiver.expecting(trial.traceparent) as trace:
        traced = _Traced(target, receiver, trace, context.spec.target.runs_in_workspace)
        conversation = await run_conversation(context, traced, case, trial, checkpoints)
    if checkpoints.earlier and earlier and len(conversation.transcript) == len(checkpoints.earlier.so_far.transcript):
        return conversation.model_copy(update={"trace": earlier})  # no turn followed
    return (
        conversation
        if conversation.never_began
        else conversation.model_copy(update={"trace": trace.record().after(earlier)})
    )


@dataclass(frozen=True)
class _Traced:
    target: Target
    receiver: "Receiver"
    trace: "Trace"
    exits: bool  # with each answer

    @asynccontextmanager
    async def converse(self, trial: TrialContext) -> AsyncIterator[Conversation]:
        async with self.target.converse(trial) as conversation:
            yield _Observed(conversation, self, trial.world)


@dataclass(frozen=True)
class _Observed:
    conversation: Conversation
    of: _Traced
    world: TrialWorld | None

    async def send(self, message: Any, history: Sequence[Message]) -> Answer:
        trace, exits, world = self.of.trace, self.of.exits, self.world
        earlier = len(world.timed_calls()) if world else 0
        try:
            answer = await self.conversation.send(message, history)
        except AgentError as error:
            if not isinstance(error, AgentUnreachable):
                await trace.settle(_AFTER_AN_ERROR_SECONDS, exited=exits)
                trace.end_turn(_AFTER_AN_ERROR_SECONDS)
            raise
        waited = await self.of.receiver.wait_for(trace, exited=exits)
        logged = [
            (began, ToolCall(name=call.name, args=call.args))
            for began, call in (world.timed_calls()[earlier:] if world else ())
            if world and call.name in world.tool_names
        ]
        calls = merge(answer.tool_calls, trace.end_turn(waited, logged))
        witnesses = [*answer.witnesses, "trace"] if trace.is_complete else answer.witnesses
        return answer.model_copy(update={"tool_calls": calls, "witnesses": witnesses})


async def grade_traced(checker: CheckRunner, repeat: int, conversation: ConversationResult, on_wait: OnWait) -> Graded:
    """Uses only what the journal has, so it also works for a resumed or rescored trial."""
    spec, trace = checker.spec, conversation.trace
    assert spec.trace
    if conversation.breakdown or not spec.trace.required or (trace and trace.state == "complete"):
        result, fatal = await grade_trial(checker, repeat, conversation, on_wait)
        return Graded(result.model_copy(update={"trace": trace}), fatal)
    found = f"{trace.state}. {trace.problem}" if trace else "missing. The answer was given without one."
    missing, last = TraceMissing(f"the trace is {found}"), conversation.transcript[-1]
    if spec.trace.on_missing == "fail_case":
        # Of the conversation only its time and cost go on: no files, workspace or world, and nothing that was said.
        breakdown = ConversationFailure(outcome="error", message=str(missing), input=last.input)
        bare = ConversationResult(
            transcript=conversation.transcript, breakdown=breakdown, driver_usage=conversation.driver_usage
        )
        result, _ = await grade_trial(checker, repeat, bare)
        counts = trace and trace.model_copy(update={"spans": [], "logs": []})
        return Graded(result.model_copy(update={"trace": counts, "transcript": []}), None)
    breakdown = ConversationFailure(outcome="unscored", message=str(missing), input=last.input)
    result, _ = await grade_trial(checker, repeat, conversation.model_copy(update={"breakdown": breakdown}))
    # Rescoring calls no agent, so stopping would save nothing.
    fatal = None if spec.target.is_withheld else missing
    return Graded(result.model_copy(update={"trace": trace, "output": last.output}), fatal)
