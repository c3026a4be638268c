"""Grade answers with a rule check, as a suite would write it."""

from importlib import import_module

from pydantic import TypeAdapter

from housecall.checks.base import Evidence
from housecall.protocol.results.trials import Exchange
from housecall.protocol.suite.checks.kinds import CheckSpec

_CHECKS = TypeAdapter(CheckSpec)


def turn(output="", seconds=0.1, calls=()):
    tool_calls = [{"name": name, "args": args} for name, args in calls]
    return Exchange(input="hi", output=output, seconds=seconds, tool_calls=tool_calls, witnesses=["reply"])


async def grade_turns(kind, turns, *, expected=None, one_turn=False, **fields):
    spec = _CHECKS.validate_python({"type": kind, **fields})
    evidence = Evidence(turns, one_turn=one_turn, expected=expected)
    return await import_module(f"housecall.checks.{kind}").grade(spec, evidence)


async def grade(kind, output, **fields):
    return await grade_turns(kind, [turn(output)], **fields)
