"""Tell what an agent said from what it thought, in text and in lists of content parts."""

import re
from typing import Any, NamedTuple

from housecall.protocol.results import ToolCall
from housecall.protocol.templates import first_at
from housecall.targets.tool_events import calls_among_parts

_THINK = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)
_TEXT_TYPES = ("text", "output_text", "refusal")
_THOUGHT_TYPES = ("thinking", "reasoning", "reasoning_text", "summary_text", "redacted_thinking", "reasoning_content")
_OTHER_TYPES = ("tool_use", "tool_result", "tool_call", "tool-call", "image", "image_url", "file", "step-start")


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


def read_answer(value: Any) -> Content:
    """An answer that may be any JSON value. It is taken for content parts only if each item says that it is one."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        types = [item.get("type") for item in value]
        typed = all(kind in (*_TEXT_TYPES, *_THOUGHT_TYPES, *_OTHER_TYPES) for kind in types)
        if typed or any(item.get("thought") is True for item in value):
            text, reasoning = split_content(value)
            calls = tuple(calls_among_parts(value))
            if text or reasoning or calls:
                return Content(text, reasoning, calls)
    return Content(value)
