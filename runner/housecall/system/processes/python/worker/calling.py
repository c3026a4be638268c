"""Makes one call to a user's function, sync or async, and turns its value or its failure into a reply."""

from __future__ import annotations

import inspect
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Any

from .failures import UNSEEN_CALLS, CallsWereRead, describe
from .values import Limits, TextJoiner, save_files, to_json


class Call:
    def __init__(
        self,
        function: Callable[..., Any],
        args: list[Any],
        kwargs: dict[str, Any],
        limits: Limits,
        output: str | Path | None,
    ) -> None:
        """Only a target has an `output` folder, and only its value may be an envelope."""
        self._function = function
        self._args = [_guard_transcript(value) for value in args]
        self._kwargs = {name: _guard_transcript(value) for name, value in kwargs.items()}
        self._limits = limits
        self._output = output
        self._started = 0.0
        self._pending: Any = None

    def begin(self) -> dict[str, Any] | None:
        """Call the function, and return the reply. If it is async, return None; `finish` then gives the reply."""
        self._started = time.perf_counter()
        try:
            value = self._function(*self._args, **self._kwargs)
            if inspect.isawaitable(value) or isinstance(value, AsyncIterator):
                self._pending = value
                return None
            return self._reply(value)
        except BaseException as error:
            return describe(error)

    async def finish(self) -> dict[str, Any]:
        try:
            value = await self._pending if inspect.isawaitable(self._pending) else self._pending
            if isinstance(value, AsyncIterator):
                value = await TextJoiner(self._limits).join_async(value)
            return self._reply(value)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
                raise  # Ctrl-C, which only happened to land in this function
            return describe(error)

    async def begin_and_finish(self) -> dict[str, Any]:
        return self.begin() or await self.finish()

    def give_up(self) -> None:
        """Drop any files that the function still returns, since saving them would create its trial's folder again."""
        self._output = None

    def _reply(self, value: Any) -> dict[str, Any]:
        if isinstance(value, Iterator):
            value = TextJoiner(self._limits).join(value)
        seconds = time.perf_counter() - self._started
        if self._output:
            value = save_files(value, self._output)
        return {"value": to_json(value, self._limits, envelope=bool(self._output)), "seconds": seconds}


class _TurnWithUnseenCalls(dict):  # type: ignore[type-arg]
    def __getitem__(self, key: Any) -> Any:
        if key == "tool_calls":
            raise CallsWereRead
        return super().__getitem__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key == "tool_calls" else super().get(key, default)


def _guard_transcript(argument: Any) -> Any:
    """Make a transcript raise CallsWereRead if a check reads tool calls that were not visible."""
    if not (isinstance(argument, list) and any(isinstance(turn, dict) and UNSEEN_CALLS in turn for turn in argument)):
        return argument
    return [
        _TurnWithUnseenCalls(turn) if isinstance(turn, dict) and turn.pop(UNSEEN_CALLS, False) else turn
        for turn in argument
    ]
