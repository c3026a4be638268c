"""The chunks of a streamed chat completion, whose tool calls arrive in fragments."""

from collections.abc import Callable
from typing import Any

from housecall.protocol.suite.http_target import HttpTarget
from housecall.protocol.suite.templates import first_at
from housecall.targets.http.events import Frame
from housecall.targets.http.reply import Call, Reply
from housecall.targets.replies import Asked, reported_error


def require_good_ending(choice: Any) -> None:
    if (reason := first_at(choice, ("finish_reason",))) in ("error", "abort", "content_filter"):
        raise reported_error(choice.get("error") or f'its finish_reason is "{reason}"')


class ChatChunks(Reply):
    """Reads the calls and the ending. Whoever holds it takes the text."""

    def __init__(self, spec: HttpTarget, asked: Asked, on_step: Callable[[str], None]) -> None:
        super().__init__(spec, asked, on_step)
        self._open: dict[Any, Call] = {}  # by index

    def read_event(self, frame: Frame) -> None:
        if not (choice := first_at(frame.data, ("choices.0",))):
            return
        require_good_ending(choice)
        delta = choice.get("delta") or {}
        if (
            choice.get("finish_reason") is not None
            or any(map(delta.get, ("content", "tool_calls", "role")))
            or "text" in choice
        ):
            self.complete = choice.get("finish_reason") is not None
        older = [{"function": delta["function_call"]}] if delta.get("function_call") else []
        for fragment in delta.get("tool_calls") or older:
            index, call_id = fragment.get("index") or 0, fragment.get("id")
            name = first_at(fragment, ("function.name", "custom.name"))
            call = self._open.get(index)
            # An agent that passes on several completions starts its indexes again in each.
            if (
                call is None
                or (call_id and call.id not in (None, call_id))
                or (name and call.name not in (_UNNAMED, name))
            ):
                call = self._open[index] = self.call(None, _UNNAMED)
            call.id, call.name = call.id or call_id or None, name or call.name
            self.add_arguments(call, first_at(fragment, ("function.arguments", "custom.input")))
        if self.complete:
            self._open.clear()

    def read_done(self) -> None:
        self.complete = True

    def end(self) -> None:
        if any(call.name == _UNNAMED for call in self.calls):
            raise self.unreadable("a tool call has no name")


_UNNAMED = "\0"
