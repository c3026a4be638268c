"""Call the user's function for a `python` check, with the arguments that it asks for."""

from typing import Any

from housecall.errors import UsageError
from housecall.protocol.checks.base import HOW_TO_SHOW_CALLS, Evidence, Grade, Ungraded
from housecall.protocol.checks.services import FunctionResult
from housecall.protocol.results.trials import Exchange
from housecall.system.processes.child import CannotStart
from housecall.system.processes.python.child import CallFailed
from housecall.system.processes.python.pool import PythonPool
from housecall.system.processes.python.signatures import CHECK, NO_MODULE, SignatureMismatch
from housecall.system.processes.python.worker.failures import UNSEEN_CALLS


async def call_function(
    pool: PythonPool, function: str, evidence: Evidence, timeout: float
) -> FunctionResult | Grade | Ungraded:
    name = function.removeprefix(NO_MODULE)
    try:
        async with pool.borrow(function, CHECK) as child:
            asked = {parameter.name for parameter in child.parameters}
            if "tool_calls" in asked and not evidence.saw_calls(evidence.graded_turns):
                return _unseen(name)
            returned = await child.call(CHECK, _values(evidence, asked), timeout)
    except CallFailed as failure:
        if failure.kind == "assertion":
            return Grade(False, failure.message.removeprefix("AssertionError: "))
        if failure.kind == UNSEEN_CALLS:
            return _unseen(name)
        cause = f"it returned {failure.message}" if failure.kind == "too_large" else str(failure)
        return Ungraded(f"The check {name} gave no verdict: {cause}")
    except UsageError as error:
        lasting = isinstance(error, SignatureMismatch) or (isinstance(error, CannotStart) and not error.shortage)
        return Ungraded(str(error), fatal=lasting)
    return FunctionResult(name, returned.value, asked)


def _unseen(name: str) -> Ungraded:
    return Ungraded(f"The check {name} reads the agent's tool calls, which were not visible. {HOW_TO_SHOW_CALLS}")


def _values(evidence: Evidence, asked: set[str]) -> dict[str, Any]:
    record, world = evidence.world, evidence.world_spec
    return {
        "answer": evidence.output,
        "expected": evidence.expected,
        "input": evidence.transcript[-1].input,
        "history": [{"role": turn.role, "content": turn.content} for turn in evidence.history],
        "transcript": [
            {"input": turn.input, "output": turn.output, "seconds": turn.seconds, "tool_calls": _tool_calls(turn)}
            | ({} if turn.witnesses else {UNSEEN_CALLS: True})
            for turn in evidence.transcript
        ],
        "tool_calls": [call for turn in evidence.graded_turns for call in _tool_calls(turn)],
        "metadata": dict(evidence.metadata),
        "files": dict(evidence.files),
        "case_files": dict(evidence.case_files),
        "world": record.end(world.collections) if record and world and "world" in asked else None,
    }


def _tool_calls(turn: Exchange) -> list[dict[str, Any]]:
    return [{"name": call.name, "args": call.args, "result": call.result} for call in turn.tool_calls]
