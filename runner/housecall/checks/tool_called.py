"""The `tool_called` check: the agent called a tool, with these arguments, so many times, after another."""

from housecall.checks import timed
from housecall.checks.answers import show
from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.checks.js_text import js_text
from housecall.protocol.checks import ToolCalledCheck
from housecall.protocol.patterns import compile_pattern
from housecall.protocol.results import ToolCall
from housecall.protocol.text import clip
from housecall.protocol.values import json_identity

_CALLS_SHOWN = 8


async def grade(spec: ToolCalledCheck, evidence: Evidence) -> Grade | Ungraded:
    turns = evidence.transcript if spec.any_turn else evidence.graded_turns
    graded = [call for turn in turns for call in turn.tool_calls]
    earlier_turns = evidence.transcript[: len(evidence.transcript) - len(turns)]
    called = {call.name for turn in earlier_turns for call in turn.tool_calls}
    fitting = []
    for call in graded:
        if call.name == spec.tool and _has_args(call, spec) and (spec.after is None or spec.after in called):
            fitting.append(call)
        called.add(call.name)
    try:
        count = await _count_matching(fitting, spec) if spec.args_match else len(fitting)
    except TimeoutError:
        return Ungraded(f"the search in the arguments took more than {timed.LIMIT_SECONDS:g} s. Simplify its repeats")
    except MemoryError:
        return Ungraded("the search in the arguments ran out of memory. Simplify its repeats")

    passed = count > 0 if spec.times is None else count == spec.times
    # In a long session the calls of this tool are the ones that explain the verdict.
    shown = sorted(graded, key=lambda call: call.name != spec.tool) if len(graded) > _CALLS_SHOWN else graded
    return Grade(passed, f"{_finding(spec, count)}; {_calls_made(shown)}")


def _has_args(call: ToolCall, spec: ToolCalledCheck) -> bool:
    given = call.args if isinstance(call.args, dict) else {}
    return spec.args_match.keys() <= given.keys() and all(
        key in given and json_identity(given[key]) == json_identity(value) for key, value in spec.args.items()
    )


async def _count_matching(calls: list[ToolCall], spec: ToolCalledCheck) -> int:
    patterns = {key: compile_pattern(source) for key, source in spec.args_match.items()}
    searches = [[(pattern, js_text(call.args[key])) for key, pattern in patterns.items()] for call in calls]
    return await timed.within_limit(
        lambda deadline: sum(all(deadline.search(*search) for search in of_call) for of_call in searches)
    )


def _finding(spec: ToolCalledCheck, count: int) -> str:
    wanted_args = [show(spec.args)] if spec.args else []
    wanted_args += [f"{clip(key, 60)} matching {show(source)}" for key, source in spec.args_match.items()]
    how = (f" with {' and '.join(wanted_args)}" if wanted_args else "") + (f" after {spec.after}" if spec.after else "")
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
