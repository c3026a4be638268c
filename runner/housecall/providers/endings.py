"""How a reply ended, from the many words that providers have for it."""

from typing import Literal

# "malformed" is the model's doing, and "interrupted" the provider's.
Ending = Literal["complete", "tool_call", "truncated", "refused", "filtered", "malformed", "interrupted", "unknown"]

_WORDS: dict[Ending, str] = {
    "complete": "stop end_turn stop_sequence complete completed end eos eos_token",
    "tool_call": "tool_calls tool_call tool_use function_call",
    "truncated": "length model_length max_tokens max_output_tokens model_context_window_exceeded",
    "refused": "refusal",
    "filtered": (
        "content_filter content_filtered guardrail_intervened safety recitation blocklist prohibited_content spii "
        "model_armor sensitive error_toxic invalid_prompt bio_policy misalignment_policy_violation"
    ),
    "malformed": (
        "function_call_filter malformed_function_call malformed_response unexpected_tool_call too_many_tool_calls "
        "malformed_model_output malformed_tool_use schema_enforcement_failed"
    ),
    "interrupted": "error network_error server_error insufficient_system_resource abort failed",
}
_ENDINGS = {word: ending for ending, words in _WORDS.items() for word in words.split()}


def ending_of(stop_reason: str) -> Ending:
    """Gemini adds a detail, as in "content_filter: RECITATION". Simple servers give no reason for a whole reply."""
    return _ENDINGS.get(stop_reason.partition(":")[0].strip().lower(), "unknown") if stop_reason else "complete"
