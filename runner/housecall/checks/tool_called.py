"""The `tool_called` check: the agent called a tool, with these arguments, so many times, after another."""

from housecall.checks.answers import show
from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.protocol.checks import ToolCalledCheck
from housecall.protocol.results import ToolCall
from housecall.protocol.text import clip
from housecall.protocol.values import json_identity

_CALLS_SHOWN = 8


async def grade(spec: ToolCalledCheck, evidence: Evidence) -> Grade | Ungraded:
    graded = [call for turn in evidence.graded_turns for call in turn.tool_calls]
    earlier_turns = evidence.transcript[: len(evidence.transcript) - len(evidence.graded_turns)]
    called = {call.name for turn in earlier_turns for call in turn.tool_calls}
    count = 0
    for call in graded:
        if call.name == spec.tool and _has_args(call, spec) and (spec.after is None or spec.after in called):
            count += 1
        called.add(call.name)

    passed = count > 0 if spec.times is None else count == spec.times
    return Grade(passed, f"{_finding(spec, count)}; {_calls_made(graded)}")


def _has_args(call: ToolCall, spec: ToolCalledCheck) -> bool:
    given = call.args if isinstance(call.args, dict) else {}
    return all(key in given and json_identity(given[key]) == json_identity(value) for key, value in spec.args.items())


def _finding(spec: ToolCalledCheck, count: int) -> str:
    how = (f" with {show(spec.args)}" if spec.args else "") + (f" after {spec.after}" if spec.after else "")
    if count == 0 and not spec.times:
        return f"{spec.tool} was not called{how}"
    wanted = "" if spec.times in (None, count) else f", not {spec.times}"
    return f"{spec.tool} was called{how} {count} time{'' if count == 1 else 's'}{wanted}"


def _calls_made(calls: list[ToolCall]) -> str:
    if not calls:
        return "the agent reported no tool calls"
    shown = [f"{clip(call.name, 60)}({show(call.args, 80) if call.args else ''})" for call in calls[:_CALLS_SHOWN]]
    more = f" and {len(calls) - _CALLS_SHOWN:,} more" if len(calls) > _CALLS_SHOWN else ""
    return f"calls made: {clip(', '.join(shown), 400)}{more}"
