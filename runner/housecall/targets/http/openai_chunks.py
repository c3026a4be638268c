"""The chunks of a streamed OpenAI chat completion, whose tool calls arrive in fragments."""

from typing import Any

from housecall.targets.tool_events import first_at


class OpenAiChunks:
    def __init__(self) -> None:
        self.seen = False
        self.finished = False
        self.size = 0
        self._calls: list[dict[str, str]] = []
        self._open: dict[str, dict[str, str]] = {}

    def add(self, chunk: Any) -> str | None:
        """The chunk's text, or None if it is not such a chunk."""
        if not isinstance(chunk, dict) or not isinstance(chunk.get("choices"), list):
            return None
        self.seen = True
        self.finished |= first_at(chunk, ("choices.0.finish_reason",)) is not None
        fragments = first_at(chunk, ("choices.0.delta.tool_calls",))
        for fragment in fragments if isinstance(fragments, list) else []:
            self._add_fragment(fragment)
        text = first_at(chunk, ("choices.0.delta.content", "choices.0.delta.refusal", "choices.0.text"))
        return text if isinstance(text, str) else ""

    def _add_fragment(self, fragment: Any) -> None:
        index, call_id, name, arguments = (
            str(first_at(fragment, (path,)) or "") for path in ("index", "id", "function.name", "function.arguments")
        )
        call = self._open.get(index)
        # An agent that passes on several completions starts its indexes again in each.
        if call is None or (call_id and call["id"] not in ("", call_id)):
            call = self._open[index] = {"role": "tool_call", "id": call_id, "name": "", "arguments": ""}
            self._calls.append(call)
        call["name"] = call["name"] or name
        call["arguments"] += arguments
        self.size += len(index) + len(call_id) + len(name) + len(arguments) + 1

    def tool_calls(self) -> list[dict[str, str]]:
        return self._calls
