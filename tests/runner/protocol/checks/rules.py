"""Grade answers with a rule check, as a suite would write it."""

from pydantic import TypeAdapter

from housecall.protocol.checks.base import Evidence
from housecall.protocol.checks.kinds import CheckSpec
from housecall.protocol.results.trials import Exchange
from tests.support.grading import grade_check

_CHECKS = TypeAdapter(CheckSpec)


def turn(output="", seconds=0.1, calls=()):
    tool_calls = [{"name": name, "args": args} for name, args in calls]
    return Exchange(input="hi", output=output, seconds=seconds, tool_calls=tool_calls, witnesses=["reply"])


async def grade_turns(kind, turns, *, expected=None, one_turn=False, **fields):
    spec = _CHECKS.validate_python({"type": kind, **fields})
    evidence = Evidence(turns, one_turn=one_turn, expected=expected)
    return await grade_check(spec, evidence)


async def grade(kind, output, **fields):
    return await grade_turns(kind, [turn(output)], **fields)
