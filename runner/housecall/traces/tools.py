"""Tool calls out of spans, by OpenTelemetry's GenAI conventions and by OpenInference's."""

from collections.abc import Mapping, Sequence
from typing import Any

from housecall.protocol.results import ToolCall
from housecall.protocol.text import as_text, clip, json_excess, parse_json
from housecall.traces.signals import ExportedSpan

_NAMES = ("gen_ai.tool.name", "tool.name")
# The last of each is pydantic-ai's, before it followed the conventions.
_ARGUMENTS = ("gen_ai.tool.call.arguments", "input.value", "tool_arguments")
_RESULTS = ("gen_ai.tool.call.result", "output.value", "tool_response")

_MAX_NAME_CHARS = 500
_MAX_RESULT_CHARS = 20_000


def call_in(span: ExportedSpan) -> ToolCall | None:
    attributes = span.attributes
    kind = str(attributes.get("openinference.span.kind")).upper()
    if attributes.get("gen_ai.operation.name") != "execute_tool" and kind != "TOOL":
        return None
    name = as_text(_first(attributes, _NAMES) or span.name.removeprefix("execute_tool "))
    args, result = _as_json(_first(attributes, _ARGUMENTS)), _as_json(_first(attributes, _RESULTS))
    if result is None and span.error:
        result = {"error": span.error}
    if len(text := as_text(result)) > _MAX_RESULT_CHARS:
        result = clip(text, _MAX_RESULT_CHARS)
    return ToolCall(name=clip(name, _MAX_NAME_CHARS), args={} if args is None else args, result=result)


def _first(attributes: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((attributes[key] for key in keys if attributes.get(key) is not None), None)


def _as_json(value: Any) -> Any:
    """Most SDKs can only send an object as text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            parsed = parse_json(value)
        except ValueError:
            return value
        return value if json_excess(parsed) else parsed
    return as_text(value) if json_excess(value) else value


def may_be_one(first: ToolCall, second: ToolCall) -> bool:
    """Two accounts of one call agree on the arguments that both have. Either may lack defaults, or all of them."""
    if first.name != second.name:
        return False
    if not (isinstance(first.args, dict) and isinstance(second.args, dict)):
        return True
    return all(first.args[key] == second.args[key] for key in first.args.keys() & second.args.keys())


def joined(first: ToolCall, second: ToolCall) -> ToolCall:
    """The first account, with what only the second has."""
    args = first.args or second.args
    if isinstance(second.args, dict) and second.args:
        both = second.args | first.args if isinstance(first.args, dict) else second.args
        args = args if json_excess(both) else both
    return ToolCall(name=first.name, args=args, result=second.result if first.result is None else first.result)


def places_among(reported: Sequence[ToolCall], witnessed: Sequence[ToolCall]) -> dict[int, int]:
    """Which witnessed call each reported one is, by their indexes. Some may be none of them."""
    free, places = dict(enumerate(witnessed)), dict[int, int]()
    for exactly in (True, False):
        for index, call in enumerate(reported):
            if index not in places:
                fitting = (at for at, seen in free.items() if may_be_one(call, seen))
                found = next((at for at in fitting if not exactly or free[at].args == call.args), None)
                if found is not None:
                    places[index] = found
                    del free[found]
    return places


def merge(reported: Sequence[ToolCall], traced: Sequence[ToolCall]) -> list[ToolCall]:
    """Every call once, in the order of the spans. One without a span follows the call that it was reported after."""
    places = places_among(reported, traced)
    taken = set(places.values())
    groups: dict[int, list[ToolCall]] = {at: [call] for at, call in enumerate(traced) if at not in taken}
    place = -1
    for index, call in enumerate(reported):
        place = places.get(index, place)
        groups.setdefault(place, []).append(joined(call, traced[place]) if index in places else call)
    return [call for at in sorted(groups) for call in groups[at]]
