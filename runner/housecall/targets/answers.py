"""Turn what an agent sent into an Answer, within the limits."""

from collections.abc import Sequence
from typing import Any

from housecall.protocol.limits import MAX_ANSWER_BYTES, describe_size
from housecall.protocol.results.trials import Answer, ToolCall, Usage
from housecall.protocol.suite.templates import first_at
from housecall.protocol.text import as_text, clip, json_excess
from housecall.targets.base import AgentError
from housecall.targets.replies import without_thinking

# What we read of a reply before we stop: JSON may spend six bytes on one of the answer's.
MAX_REPLY_BYTES = 8 * MAX_ANSWER_BYTES
# Reasoning is only shown, so too much of it is cut and costs no answer.
_MAX_REASONING_CHARS = 100_000

_INPUT_TOKENS = (
    "input_tokens",
    "prompt_tokens",
    "inputTokens",
    "promptTokens",
    "promptTokenCount",
    "prompt_eval_count",
)
_OUTPUT_TOKENS = (
    *("output_tokens", "completion_tokens", "outputTokens", "completionTokens", "candidatesTokenCount", "eval_count"),
)
_CACHED_TOKENS = (
    *("cached_tokens", "cachedInputTokens", "cachedContentTokenCount", "input_token_details.cache_read"),
    *("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens"),
)


def too_large(excess: str = f"more than {describe_size(MAX_ANSWER_BYTES)}") -> AgentError:
    return AgentError(f"OutputTooLarge: the answer has {excess}, which is the limit for one answer.")


def make_answer(
    output: Any,
    seconds: float,
    *,
    calls: Sequence[ToolCall] = (),
    calls_seen: bool = False,
    reasoning: str = "",
    usage: Usage | None = None,
    context: Any = None,
) -> Answer:
    """`output` is text or parsed JSON. `calls_seen` says that the agent reports every call that it makes."""
    if isinstance(output, str):
        output, thought = without_thinking(output)
        reasoning = f"{reasoning}\n\n{thought}".strip()
    passages = context if context is None or isinstance(context, list) else [context]
    for part in filter(None, (output, [vars(call) for call in calls], passages)):
        if excess := json_excess(part):
            raise too_large(excess)
        if len(as_text(part).encode()) > MAX_ANSWER_BYTES:
            raise too_large()
    return Answer(
        output=output,
        seconds=seconds,
        reasoning=clip(reasoning, _MAX_REASONING_CHARS) or None,
        context=passages,
        tool_calls=list(calls),
        witnesses=["reply"] if calls_seen else [],
        usage=usage,
    )


def read_usage(value: Any) -> Usage | None:
    """Token counts, under any of their usual names."""
    if not isinstance(value, dict):
        return None

    def count(*paths: str) -> int:
        found = first_at(value, paths)
        return found if type(found) is int and 0 <= found < 2**31 else 0

    # Anthropic and Gemini leave these out of their totals.
    read, written = count("cache_read_input_tokens"), count("cache_creation_input_tokens")
    thought, cost = count("thoughtsTokenCount"), value.get("cost_usd")
    return Usage(
        calls=1,
        input_tokens=count(*_INPUT_TOKENS) + read + written,
        output_tokens=count(*_OUTPUT_TOKENS) + thought,
        cached_tokens=read or count(*_CACHED_TOKENS),
        cache_write_tokens=written or count("cache_write_tokens", "cacheWriteInputTokens"),
        cost_usd=cost if type(cost) in (int, float) and 0 <= value["cost_usd"] < 2**31 else None,
    )
