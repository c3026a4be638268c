"""Tool calls out of spans, as OpenTelemetry's GenAI conventions and the common instrumentors write them."""

from collections.abc import Sequence
from typing import Any

from housecall.evidence.traces.otlp import ExportedSpan
from housecall.protocol.results.trials import ToolCall
from housecall.protocol.suite.templates import first_at
from housecall.protocol.text import as_text, clip, json_excess, parse_json

# An attribute, and its value on a tool's span.
_MARKS = {
    "gen_ai.operation.name": "execute_tool",
    "openinference.span.kind": "tool",
    "traceloop.span.kind": "tool",
    "ai.operationId": "ai.toolcall",
}
_NAMES = ("gen_ai.tool.name", "tool.name", "traceloop.entity.name", "ai.toolCall.name")
# tool_arguments and tool_response are pydantic-ai's, from before it followed the conventions.
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "input.value",
    "traceloop.entity.input",
    "ai.toolCall.args",
    "tool_arguments",
)
_RESULTS = ("gen_ai.tool.call.result", "output.value", "traceloop.entity.output", "ai.toolCall.result", "tool_response")
# Where LangChain's instrumentors put the tool's own result, within the message that they record.
_IN_A_MESSAGE = ("data.content", "output.kwargs.content", "output")
_HIDDEN = "__REDACTED__"

_MAX_NAME_CHARS = 500
_MAX_RESULT_CHARS = 20_000


def call_in(span: ExportedSpan) -> ToolCall | None:
    attributes = span.attributes
    if not any(str(attributes.get(key)).lower() == value for key, value in _MARKS.items()):
        return None
    name = as_text(_first(span, _NAMES) or span.name.removeprefix("execute_tool "))
    if name == "(merged tools)":  # ADK's, beside the spans of parallel calls
        return None
    args, result = _first(span, _ARGUMENTS), _first(span, _RESULTS)
    if args is None:
        args = span.events.get("gen_ai.tool.message", {}).get("content")
    if args is None and (of_adk := attributes.get("gcp.vertex.agent.tool_call_args")) != "{}":  # {} also hides them
        args, result = of_adk, result or attributes.get("gcp.vertex.agent.tool_response")
    if result is None:
        result = span.events.get("gen_ai.choice", {}).get("message")
    args, result = _as_json(args), _as_json(result)
    if "traceloop.span.kind" in attributes and isinstance(args, dict):
        result = first_at(result, _IN_A_MESSAGE) if "input_str" in args else result
        args = _of_a_callback(args)
    elif first_at(result, ("data.type",)) == "tool":
        result = first_at(result, _IN_A_MESSAGE)
    args = _of_a_function(args)
    if result is None and span.error:
        result = {"error": span.error}
    if len(text := as_text(result)) > _MAX_RESULT_CHARS:
        result = clip(text, _MAX_RESULT_CHARS)
    # Text that starts as an object and does not parse was cut, or is in Python's notation.
    unseen = args in ("", _HIDDEN) or (isinstance(args, str) and args.lstrip().startswith("{"))
    return ToolCall(name=clip(name, _MAX_NAME_CHARS), args=None if unseen else args, result=result)


def _of_a_callback(args: dict[str, Any]) -> Any:
    """OpenLLMetry records the parameters of LangChain's callback."""
    if "input_str" in args or ("inputs" in args and "kwargs" in args):
        return args["inputs"] if isinstance(args.get("inputs"), dict) else _as_json(args.get("input_str"))
    return args


def _of_a_function(args: Any) -> Any:
    """Many instrumentors record the `args` and `kwargs` of the method that they wrap, beside its other parameters."""
    by_position, by_name = first_at(args, ("args",)) or [], first_at(args, ("kwargs",))
    if not (isinstance(by_name, dict) and isinstance(by_position, list)):
        return args
    values = [*by_position, *filter(None, [by_name])]
    if len(values) == 1 and not (by_position and isinstance(values[0], dict)):
        return values[0]
    return values or {}  # those given by position have no names


def requested_in(span: ExportedSpan) -> list[ToolCall]:
    """The calls with one argument that a model asked for, as OpenInference records them."""
    calls = []
    for key, name in span.attributes.items():
        if key.startswith("llm.output_messages.") and key.endswith(".tool_call.function.name"):
            args = _as_json(span.attributes.get(key.removesuffix("name") + "arguments"))
            if isinstance(args, dict) and len(args) == 1:
                calls.append(ToolCall(name=as_text(name), args=args))
    return calls


def with_argument_names(call: ToolCall, requested: Sequence[ToolCall]) -> ToolCall:
    """Recover the name of a single argument, which OpenInference's LangChain drops, from the model's request."""
    for request in requested:
        (value,) = request.args.values()
        if request.name == call.name and call.args in (value, as_text(value), str(value), _as_json(value)):
            return call.model_copy(update={"args": request.args})
    return call


def _first(span: ExportedSpan, keys: Sequence[str]) -> Any:
    return next((span.attributes[key] for key in keys if span.attributes.get(key) is not None), None)


def _as_json(value: Any) -> Any:
    """Most SDKs can only send an object as text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            parsed = parse_json(value)
        except ValueError:
            return value
        return value if json_excess(parsed) else parsed
    return as_text(value) if json_excess(value) else value
