"""What is asked of a model and what it replies, in no provider's own shape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from yarl import URL

from housecall.net.client import preview
from housecall.protocol.cases import Message
from housecall.protocol.results import ToolCall, Usage
from housecall.providers.endings import Ending

# How a server is asked for JSON: with the schema, for any JSON object, or by the prompt alone.
Format = Literal["schema", "json", "text"]


@dataclass(slots=True)
class Chat:
    """All that the model is shown. The caller decides where a model's own `system` setting goes."""

    messages: Sequence[Message]
    system: str | None = None
    schema: Mapping[str, Any] | None = None
    cache_system: bool = False  # the system text is long, and many calls share it
    as_agents_do: bool = False  # by chat completions, also where the provider has a better API


class HttpRequest(NamedTuple):
    url: URL
    headers: dict[str, str]
    body: dict[str, Any]


class HttpResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes


@dataclass(slots=True)
class Reply:
    text: str
    usage: Usage
    ending: Ending
    stop_reason: str  # the provider's own word for the ending
    refusal: str = ""
    reasoning: str = ""
    tool_calls: Sequence[ToolCall] = ()
    seconds: float = 0  # of the one request that was answered
    cut_at: str = ""  # a limit that is neither the model's own nor the suite's, and how to raise it

    def explain(self) -> str:
        """Why this is not a whole answer, as the rest of a sentence whose subject is the model."""
        stop = f"stop reason: {preview(self.stop_reason, 60) or 'none given'}"
        if self.ending == "refused":
            said = preview(self.refusal or self.text)
            return f"refused to answer ({stop})" + (f": {said}" if said else ".")
        if self.ending == "filtered":
            return f"had its reply withheld by the provider's content filter ({stop})."
        if self.cut_at:
            return f"gave a truncated reply ({stop}). It was cut off at {self.cut_at}"
        if self.ending == "truncated":
            return (
                f"was cut off at its token limit ({stop}), so the reply is truncated. "
                "Raise the model's max_tokens, which counts its reasoning too, or lower its reasoning_effort."
            )
        if self.ending == "unknown":
            return f"ended its reply for a reason that Housecall does not know ({stop}), so it may not be whole."
        if self.ending == "malformed":
            return f"wrote a reply that its provider rejected as malformed ({stop})."
        return f"{'did not finish its reply' if self.text.strip() else 'gave an empty reply'} ({stop})."


def dig(value: Any, *path: str) -> Any:
    """What lies at a path of keys in a server's JSON, or None wherever the shape is another."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *path: str) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def list_at(value: Any, *path: str) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def count_at(value: Any, *path: str) -> int:
    """A token count. One that makes no sense counts as 0, and does not cost the reply."""
    found = dig(value, *path)
    return found if type(found) is int and 0 <= found < 2**31 else 0


def thinking_of_blocks(blocks: Any) -> str:
    return "".join(text_at(block, "thinking") for block in blocks) if isinstance(blocks, list) else ""


def text_of_blocks(blocks: list[Any]) -> str:
    """The text of a list of content blocks, without the model's thinking."""
    return "".join(text_at(block, "text") for block in blocks if dig(block, "type") == "text")
