"""Turn what an agent sent into an Answer, within the limits."""

from typing import Any

from housecall.protocol.limits import MAX_ANSWER_BYTES, describe_size
from housecall.protocol.results import Answer, ToolCall, Usage
from housecall.protocol.text import as_text, json_excess, parse_json
from housecall.targets.base import AgentError

# What we read of a reply before we stop: JSON may spend six bytes on one of the answer's.
MAX_REPLY_BYTES = 8 * MAX_ANSWER_BYTES


def too_large(excess: str = f"more than {describe_size(MAX_ANSWER_BYTES)}") -> AgentError:
    return AgentError(f"OutputTooLarge: the answer has {excess}, which is the limit for one answer.")


def make_answer(output: Any, seconds: float, *, events: Any = None, usage: Any = None) -> Answer:
    """`output` is text or parsed JSON; `events` and `usage` are as the agent sent them."""
    for part in (output, events):
        if excess := json_excess(part):
            raise too_large(excess)
        if part and len(as_text(part).encode()) > MAX_ANSWER_BYTES:
            raise too_large()
    return Answer(output=output, seconds=seconds, tool_calls=_tool_calls(events), usage=_usage(usage))


def _tool_calls(events: Any) -> list[ToolCall]:
    if events is None:
        return []
    if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
        raise AgentError('WrongShape: "events" must be a list of objects, each with a "role" such as "tool_call".')
    calls: list[ToolCall] = []
    unanswered: list[tuple[Any, ToolCall]] = []
    for event in events:
        role, name, call_id = event.get("role"), event.get("tool_name"), event.get("tool_call_id")
        if role == "tool_result" and (call := _take_call(unanswered, call_id, name)):
            call.result = event.get("content")
        elif role in ("tool_call", "tool_result") and isinstance(name, str) and name:
            calls.append(ToolCall(name=name, args=tool_arguments(event.get("tool_args"))))
            if role == "tool_call":
                unanswered.append((call_id, calls[-1]))
            else:
                calls[-1].result = event.get("content")
        elif role == "tool_call":
            # Dropping it would let "never calls this tool" pass.
            raise AgentError('WrongShape: a "tool_call" event has no "tool_name".')
    return calls


def _take_call(unanswered: list[tuple[Any, ToolCall]], call_id: Any, name: Any) -> ToolCall | None:
    for index, (known_id, call) in enumerate(unanswered):
        if known_id == call_id if known_id and call_id else name in (None, call.name):
            return unanswered.pop(index)[1]
    return None


def tool_arguments(value: Any) -> Any:
    """Arguments as JSON, also where they came as JSON inside text."""
    if isinstance(value, str):
        try:
            parsed = parse_json(value or "{}")
        except ValueError:
            return value
        return value if json_excess(parsed) else parsed
    return {} if value is None else value


def _usage(value: Any) -> Usage | None:
    if not isinstance(value, dict):
        return None

    def count(*keys: str) -> int:
        return next((value[key] for key in keys if type(value.get(key)) is int and 0 <= value[key] < 2**31), 0)

    return Usage(
        calls=1,
        input_tokens=count("input_tokens", "prompt_tokens"),
        output_tokens=count("output_tokens", "completion_tokens"),
        cached_tokens=count("cached_tokens"),
    )
