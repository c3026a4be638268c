"""Tell what an agent said from what it thought, in text and in lists of content parts."""

import re
from typing import Any, NamedTuple

from housecall.protocol.results import ToolCall
from housecall.protocol.templates import first_at
from housecall.targets.tool_events import ABOUT_A_TOOL, calls_among_parts, normal_kind

_THINK = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)
_TEXT_TYPES = ("text", "output_text", "refusal")
_THOUGHT_TYPES = ("thinking", "reasoning", "reasoning_text", "summary_text", "redacted_thinking", "reasoning_content")
_OTHER_TYPES = ("image", "image_url", "file", "step-start", "source-url", "source-document")
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
AGENT_ROLES = (None, "assistant", "ai", "model", "agent", "bot")


class Content(NamedTuple):
    output: Any
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()


def without_thinking(text: str) -> tuple[str, str]:
    """The text after its leading <think> blocks, and what they hold. One that never closes takes the rest."""
    thoughts, start = [], 0
    while found := _THINK.match(text, start):
        thoughts.append(found[1].strip())
        start = found.end()
    return text[start:], "\n\n".join(thoughts)


def is_thought(part: Any) -> bool:
    marked = first_at(part, ("thought", "metadata.thought", "metadata.adk_thought")) is True
    return marked or first_at(part, ("type",)) in _THOUGHT_TYPES


def split_content(content: Any) -> tuple[str, str]:
    """The text and the reasoning of a message's content: text, one part, or a list of parts."""
    said, thought = list[str](), list[str]()
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, str):
            said.append(part)
        elif is_thought(part):
            inner = first_at(part, ("thinking", "reasoning", "text", "reasoning_content.text", "summary"))
            thought += split_content(inner)
        elif isinstance(part, dict) and part.get("type", "text") in _TEXT_TYPES:
            said.append(split_content(first_at(part, ("text", "refusal")))[0])
    return "".join(said), "".join(thought)


def reasoning_in(message: Any) -> str:
    return "".join(split_content(first_at(message, (*_REASONING_KEYS, "additional_kwargs.reasoning_content"))))


def read_answer(value: Any) -> Content:
    """An answer that may be any JSON value. It is taken for a message, or for its parts, only if it says so."""
    if isinstance(value, dict) and value.get("role") == "assistant" and (reasoning := reasoning_in(value)):
        return Content({key: item for key, item in value.items() if key not in _REASONING_KEYS}, reasoning)
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        is_known = all(item.get("type") in (*_TEXT_TYPES, *_OTHER_TYPES) for item in value)
        has_text = any(item.get("type") in _TEXT_TYPES and item.keys() & {"text", "refusal"} for item in value)
        if (is_known and has_text) or any(_is_no_speech(item) for item in value):
            return Content(*split_content(value), tuple(calls_among_parts(value)))
    return Content(value)


def _is_no_speech(part: dict[str, Any]) -> bool:
    kind = normal_kind(part.get("type"))
    return is_thought(part) or ("_" in kind and bool(ABOUT_A_TOOL.search(kind)))
