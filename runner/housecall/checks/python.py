"""The `python` check: the user's own function grades the answer."""

from typing import Any

from housecall.checks.base import HOW_TO_SHOW_CALLS, Evidence, Grade, Ungraded, not_in_the_world
from housecall.errors import UsageError
from housecall.protocol.limits import MAX_ERROR_CHARS
from housecall.protocol.results.trials import Exchange
from housecall.protocol.suite.checks.kinds import PythonCheck
from housecall.protocol.text import clip
from housecall.system.processes.child import CannotStart
from housecall.system.processes.python.child import CallFailed
from housecall.system.processes.python.pool import PythonPool
from housecall.system.processes.python.signatures import CHECK, NO_MODULE, SignatureMismatch
from housecall.system.processes.python.worker.unseen import UNSEEN_CALLS

_SHAPES = 'Return True or False, a score from 0 to 1, a (result, reason) pair, or a dict with "passed" or "score".'

# Other tools' names for "passed". Ignoring one would let {"pass": False, "score": 0.9} pass.
_OTHER_VERDICT_KEYS = ("pass", "pass_", "passes", "ok", "success", "failed", "verdict")


class _NoVerdict(Exception):
    """What the function returned, in words."""


async def grade(spec: PythonCheck, evidence: Evidence, *, pool: PythonPool, timeout: float) -> Grade | Ungraded:
    try:
        async with pool.borrow(spec.function, CHECK) as child:
            asked = {parameter.name for parameter in child.parameters}
            if "tool_calls" in asked and not evidence.saw_calls(evidence.graded_turns):
                return _unseen(spec)
            returned = await child.call(CHECK, _values(evidence, asked), timeout)
        verdict = _read(returned.value, spec)
        unlogged = [tool for turn in evidence.graded_turns for tool in turn.unlogged_tools]
        if unlogged and verdict.passed != spec.negate and asked & {"tool_calls", "transcript"}:
            return not_in_the_world(unlogged[0])
        return verdict
    except CallFailed as failure:
        if failure.kind == "assertion":
            return Grade(False, failure.message.removeprefix("AssertionError: "))
        if failure.kind == UNSEEN_CALLS:
            return _unseen(spec)
        cause = f"it returned {failure.message}" if failure.kind == "too_large" else str(failure)
        return Ungraded(f"The check {_name(spec)} gave no verdict: {cause}")
    except _NoVerdict as what:
        return Ungraded(f"The check {_name(spec)} returned {what}. {_SHAPES}")
    except UsageError as error:
        lasting = isinstance(error, SignatureMismatch) or (isinstance(error, CannotStart) and not error.shortage)
        return Ungraded(str(error), fatal=lasting)


def _unseen(spec: PythonCheck) -> Ungraded:
    return Ungraded(
        f"The check {_name(spec)} reads the agent's tool calls, which were not visible. {HOW_TO_SHOW_CALLS}"
    )


def _name(spec: PythonCheck) -> str:
    return spec.function.removeprefix(NO_MODULE)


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


def _read(value: Any, spec: PythonCheck) -> Grade:
    passed, score, reason = _parts(value)
    if passed is not None and not isinstance(passed, bool):
        raise _NoVerdict(f'{_show(passed)} as "passed"')
    if score is not None and (type(score) not in (int, float) or not 0 <= score <= 1):
        raise _NoVerdict(f"{_show(score)}, which is not a score from 0 to 1")
    if reason is not None and not isinstance(reason, str):
        raise _NoVerdict(f"{_show(reason)} as the reason, which must be text")
    if passed is not None:
        found = f"{_name(spec)} returned {passed}"
    elif score is not None:
        passed = score >= spec.threshold
        found = f"{_name(spec)} scored {score:g}, and the threshold is {spec.threshold:g}"
    else:
        raise _NoVerdict("None (one that only asserts must end with `return True`)" if value is None else _show(value))
    return Grade(passed, clip(reason or found, MAX_ERROR_CHARS), None if score is None else float(score))


def _parts(value: Any) -> tuple[Any, Any, Any]:
    """What stands for passed, the score and the reason, each still to be checked."""
    if isinstance(value, dict):
        if value.get("passed") is None and (other := next((key for key in _OTHER_VERDICT_KEYS if key in value), None)):
            raise _NoVerdict(f'a dict with "{other}" in place of "passed"')
        return value.get("passed"), value.get("score"), value.get("reason")
    result, reason = value if isinstance(value, list) and len(value) == 2 else (value, None)
    return (result, None, reason) if isinstance(result, bool) else (None, result, reason)


def _show(value: Any) -> str:
    return clip(repr(value), 200)
