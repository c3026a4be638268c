"""Split what an agent prints into JSON events, within limits, and read their parts whatever their shape."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from housecall.protocol.limits import MIB, describe_size
from housecall.protocol.suite.templates import MISSING, follow
from housecall.protocol.text import as_text, parse_json

# For one turn. Too low, and a long piece of work is taken for a flood; too high, and a flood holds up other trials.
MAX_LINE_BYTES = 16 * MIB
MAX_STREAM_BYTES = 128 * MIB
MAX_LINES = 500_000


@dataclass(frozen=True)
class Event:
    """A part that is missing, or of another type, is empty."""

    data: Any

    def value(self, path: str) -> Any:
        return None if (found := follow(self.data, path)) is MISSING else found

    def part(self, path: str) -> "Event":
        return Event(self.value(path))

    def parts(self, path: str) -> list["Event"]:
        found = self.value(path)
        return [Event(each) for each in found] if isinstance(found, list) else []

    def text(self, path: str) -> str:
        return found if isinstance(found := self.value(path), str) else ""

    def count(self, path: str) -> int:
        return found if type(found := self.value(path)) is int and 0 <= found < 2**31 else 0

    def dollars(self, path: str) -> float | None:
        """None also for 0, which is what agents report for a model whose price they do not know."""
        return found if type(found := self.value(path)) in (int, float) and 0 < found < 2**31 else None

    def content(self, path: str) -> str:
        """Text, or the text among a list of blocks."""
        if isinstance(found := self.value(path), list):
            return "\n".join(text for block in self.parts(path) if (text := block.text("text")))
        return "" if found is None else as_text(found)


class EventStream:
    """`excess` says which limit was passed. From then on nothing is read."""

    def __init__(self, on_event: Callable[[Event], None], on_other: Callable[[str], None]) -> None:
        self._on_event = on_event
        self._on_other = on_other
        self._line = bytearray()
        self._bytes = self._lines = 0
        self._closed = False
        self.excess: str | None = None
        self.overflowed = asyncio.Event()

    def add(self, chunk: bytes) -> None:
        if self.excess or self._closed:
            return
        self._bytes += len(chunk)
        self._lines += chunk.count(b"\n")
        if excess := self._excess(len(self._line) + len(chunk.partition(b"\n")[0])):
            self.excess = excess
            self._line.clear()
            self.overflowed.set()
            return
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            self._line += end
            self._flush()
        self._line += rest

    def close(self) -> None:
        """What a descendant prints as it is ended is no part of the turn."""
        self._closed = True
        self._flush()

    def _flush(self) -> None:
        line = bytes(self._line).strip()
        self._line.clear()
        try:
            event = parse_json(line) if line.startswith(b"{") else None
        except ValueError:
            event = None
        if event is not None:
            with suppress(RecursionError):  # nested just too deeply to be written out again
                self._on_event(Event(event))
                return
        if line:
            self._on_other(line.decode(errors="replace"))

    def _excess(self, line_bytes: int) -> str | None:
        if line_bytes > MAX_LINE_BYTES:
            return f"a line of more than {describe_size(MAX_LINE_BYTES)}"
        if self._bytes > MAX_STREAM_BYTES:
            return f"more than {describe_size(MAX_STREAM_BYTES)}"
        return f"more than {MAX_LINES:,} lines" if self._lines > MAX_LINES else None
