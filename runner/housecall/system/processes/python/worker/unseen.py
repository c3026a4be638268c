"""Stop a check that reads the tool calls of a turn in which they were not visible."""

from __future__ import annotations

from typing import Any

# The key that marks such a turn, and the name of the failure.
UNSEEN_CALLS = "unseen_calls"


class CallsWereRead(BaseException):
    """No Exception, so that a check's own `except` lets it through."""


class _Turn(dict):  # type: ignore[type-arg]
    def __getitem__(self, key: Any) -> Any:
        if key == "tool_calls":
            raise CallsWereRead
        return super().__getitem__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key == "tool_calls" else super().get(key, default)


def guarded(argument: Any) -> Any:
    """Any argument but a transcript is left as it is."""
    if not (isinstance(argument, list) and any(isinstance(turn, dict) and UNSEEN_CALLS in turn for turn in argument)):
        return argument
    return [_Turn(turn) if isinstance(turn, dict) and turn.pop(UNSEEN_CALLS, False) else turn for turn in argument]
