"""Tool calls out of an agent's events, in our own format and in those of the common frameworks."""

from typing import Any

from housecall.protocol.results import ToolCall
from housecall.protocol.templates import MISSING, follow
from housecall.protocol.text import json_excess, parse_json
from housecall.targets.base import AgentError

CALL_KINDS = ("tool_call", "tool_start", "tool_use", "function_call", "function")
RESULT_KINDS = ("tool_result", "tool_end", "tool_output", "function_call_output", "tool")

# Where each part of a tool event usually is.
USUAL_PATHS = {
    "name": ("tool_name", "function.name", "name", "tool"),
    "args": ("tool_args", "function.arguments", "args", "arguments", "input", "tool_input"),
    "id": ("tool_call_id", "call_id", "tool_use_id", "id"),
    "result": ("result", "output", "content"),
}


def first_at(value: Any, paths: tuple[str, ...]) -> Any:
    """The value at the first of these paths that has one, or None."""
    for path in paths:
        if (found := follow(value, path)) is not MISSING and found is not None:
            return found
    return None


def tool_calls(events: Any) -> list[ToolCall]:
    """Each call with its result. A message among the events gives the calls that it lists under `tool_calls`."""
    if events is None:
        return []
    calls: list[ToolCall] = []
    unanswered: list[tuple[Any, ToolCall]] = []
    for event in _flattened(events):
        name, args, call_id, result = (first_at(event, paths) for paths in USUAL_PATHS.values())
        kinds = [event[key] for key in ("role", "type", "event") if event.get(key)] or ["tool_call" if name else None]
        kind = next((kind for kind in kinds if kind in CALL_KINDS or kind in RESULT_KINDS), None)
        named = isinstance(name, str) and bool(name)
        if kind in RESULT_KINDS and (call := _take_call(unanswered, call_id, name)):
            call.result = result
        elif kind in (*CALL_KINDS, *RESULT_KINDS) and named:
            calls.append(ToolCall(name=name, args=_arguments(args), result=result))
            if kind in CALL_KINDS:
                unanswered.append((call_id, calls[-1]))
        elif kind in CALL_KINDS:
            # Dropping it would let "never calls this tool" pass.
            raise AgentError('WrongShape: a "tool_call" event has no "tool_name".')
    return calls


def _flattened(events: Any) -> list[dict[str, Any]]:
    if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
        raise AgentError(
            'WrongShape: "events" or "tool_calls" must be a list of objects, each with a "name" and "args".'
        )
    return [each for event in events for each in (_flattened(event.get("tool_calls") or []) or [event])]


def _take_call(unanswered: list[tuple[Any, ToolCall]], call_id: Any, name: Any) -> ToolCall | None:
    for index, (known_id, call) in enumerate(unanswered):
        if known_id == call_id if known_id and call_id else name in (None, call.name):
            return unanswered.pop(index)[1]
    return None


def _arguments(value: Any) -> Any:
    """Arguments as JSON, also where they came as JSON inside text."""
    if isinstance(value, str):
        try:
            parsed = parse_json(value or "{}")
        except ValueError:
            return value
        return value if json_excess(parsed) else parsed
    return {} if value is None else value
