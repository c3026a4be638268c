"""Turn what an agent sent into an Answer, within the limits."""

from typing import Any

from housecall.protocol.limits import MAX_ANSWER_BYTES, describe_size
from housecall.protocol.results import Answer, Usage
from housecall.protocol.text import as_text, json_excess
from housecall.targets.base import AgentError
from housecall.targets.tool_events import tool_calls

# What we read of a reply before we stop: JSON may spend six bytes on one of the answer's.
MAX_REPLY_BYTES = 8 * MAX_ANSWER_BYTES


def too_large(excess: str = f"more than {describe_size(MAX_ANSWER_BYTES)}") -> AgentError:
    return AgentError(f"OutputTooLarge: the answer has {excess}, which is the limit for one answer.")


def make_answer(output: Any, seconds: float, *, events: Any = None, usage: Any = None, context: Any = None) -> Answer:
    """`output` is text or parsed JSON; the rest is as the agent sent it."""
    passages = context if context is None or isinstance(context, list) else [context]
    for part in filter(None, (output, events, passages)):
        if excess := json_excess(part):
            raise too_large(excess)
        if len(as_text(part).encode()) > MAX_ANSWER_BYTES:
            raise too_large()
    return Answer(output=output, seconds=seconds, context=passages, tool_calls=tool_calls(events), usage=_usage(usage))


def _usage(value: Any) -> Usage | None:
    if not isinstance(value, dict):
        return None

    def count(*keys: str) -> int:
        return next((value[key] for key in keys if type(value.get(key)) is int and 0 <= value[key] < 2**31), 0)

    cost = value.get("cost_usd")
    return Usage(
        calls=1,
        input_tokens=count("input_tokens", "prompt_tokens"),
        output_tokens=count("output_tokens", "completion_tokens"),
        cached_tokens=count("cached_tokens"),
        cache_write_tokens=count("cache_write_tokens"),
        cost_usd=cost if type(cost) in (int, float) and 0 <= value["cost_usd"] < 2**31 else None,
    )
