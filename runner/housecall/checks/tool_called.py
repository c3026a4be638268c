"""The `tool_called` check: the agent called a tool, with these arguments, so many times, after another."""

import math
import re
from typing import Any

from housecall.checks import timed
from housecall.checks.answers import show
from housecall.checks.base import HOW_TO_SHOW_CALLS, Evidence, Grade, Ungraded, not_in_the_world
from housecall.checks.js_text import js_text
from housecall.protocol.checks.matching.values import comparable, compile_pattern, json_identity
from housecall.protocol.results.trials import ToolCall
from housecall.protocol.suite.checks.kinds import ToolCalledCheck
from housecall.protocol.text import as_text, clip, map_text

_CALLS_SHOWN = 8
_MASK = re.compile(
    r"[\W_]{0,3}(redacted|masked|scrubbed\b.*)[\W_]{0,3}|[\[<](hidden|filtered|omitted)[\]>]|\*{3,}", re.I
)
_HOW_TO_SHOW_ARGUMENTS = (
    'To make them visible, send them with the call, set "args_path" in the target\'s "stream.tool_call", '
    "or have the tool's span record them by name."
)


async def grade(spec: ToolCalledCheck, evidence: Evidence) -> Grade | Ungraded:
    """Graded only if the calls and arguments that were not seen could not change the verdict."""
    turns = evidence.transcript if spec.any_turn else evidence.graded_turns
    graded = [call for turn in turns for call in turn.tool_calls]
    earlier_turns = evidence.transcript[: len(evidence.transcript) - len(turns)]
    called = {call.name for turn in earlier_turns for call in turn.tool_calls}
    calls, too_early = [], 0
    for call in graded:
        if call.name == spec.tool and (spec.after is None or spec.after in called):
            calls.append(call)
        elif call.name == spec.tool:
            too_early += 1
        called.add(call.name)
    try:
        if spec.args_match:
            fits = await timed.within_limit(lambda deadline: [_fits(call, spec, deadline) for call in calls])
        else:
            fits = [_fits(call, spec, None) for call in calls]
    except TimeoutError:
        return Ungraded(f"the search in the arguments took more than {timed.LIMIT_SECONDS:g} s. Simplify its repeats")
    except MemoryError:
        return Ungraded("the search in the arguments ran out of memory. Simplify its repeats")

    count = fits.count(True)
    unseen = not evidence.saw_calls(turns, spec.tool) or (
        too_early and not evidence.saw_calls(evidence.transcript, spec.after)
    )
    most = math.inf if unseen else count + fits.count(None)
    if count < most and (count == 0 if spec.times is None else count <= spec.times <= most):
        if unseen:
            return Ungraded(
                f"the agent's tool calls were not visible, so it may have called {spec.tool}. {HOW_TO_SHOW_CALLS}"
            )
        return Ungraded(f"{spec.tool} was called, and its arguments were not visible. {_HOW_TO_SHOW_ARGUMENTS}")
    passed = count > 0 if spec.times is None else count == spec.times
    if spec.passes_on_silence and passed != spec.negate and any(spec.tool in turn.unlogged_tools for turn in turns):
        return not_in_the_world(spec.tool)
    if spec.passes_on_silence and passed != spec.negate and spec.tool in turns[0].resumed_tools:
        return Ungraded(
            f"an earlier turn asked for {spec.tool}, and its result came in this one. "
            "A call counts in the turn that asks for it, so put this check there, or on the whole case"
        )
    # In a long session the calls of this tool are the ones that explain the verdict.
    shown = sorted(graded, key=lambda call: call.name != spec.tool) if len(graded) > _CALLS_SHOWN else graded
    return Grade(passed, f"{_finding(spec, count)}; {_calls_made(shown)}")


def _fits(call: ToolCall, spec: ToolCalledCheck, deadline: timed.Deadline | None) -> bool | None:
    """Whether the call has the arguments that the check names, or None if that cannot be told."""
    names = spec.args.keys() | spec.args_match.keys()
    if not names or isinstance(call.args, dict):
        if _has_args(call.args if names else {}, spec, deadline):
            return True
        return None if any(_MASK.fullmatch(as_text(call.args.get(name))) for name in names) else False
    if call.args is None:
        return None
    # A lone argument without its name. Its text may spell a number, or hold several arguments in some other notation.
    text = as_text(call.args)
    if len(names) == 1 and any(
        _has_args(dict.fromkeys(names, one), spec, deadline) for one in (call.args, _number(text))
    ):
        return True
    if _MASK.fullmatch(text) or text.lstrip().startswith("{") or text.endswith(("...", "…")):  # hidden, or cut
        return None
    plain = (as_text(value) for value in spec.args.values() if type(value) in (str, int))
    return False if any(value.isascii() and value.isalnum() and value not in text for value in plain) else None


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _has_args(given: dict[str, Any], spec: ToolCalledCheck, deadline: timed.Deadline | None) -> bool:
    given, args, patterns = map_text([given, spec.args, spec.args_match], comparable)
    equal = (key in given and json_identity(given[key]) == json_identity(value) for key, value in args.items())
    matching = (
        key in given and deadline and deadline.search(compile_pattern(source), js_text(given[key]))
        for key, source in patterns.items()
    )
    return all(equal) and all(matching)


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
