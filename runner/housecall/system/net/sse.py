"""Server-sent events, parsed from bytes that may be split anywhere."""

import re
from typing import NamedTuple

from housecall.system.net.client import BodyTooLarge

_LINE_END = re.compile(rb"\r\n|\r|\n")


class Event(NamedTuple):
    name: str
    data: str
    id: str | None = None


class LineSplitter:
    """Splits chunks into lines. aiohttp's own iterator refuses a line above 512 KiB, and frames can be longer."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._after_cr = False
        self._first = True

    def feed(self, chunk: bytes) -> list[str]:
        if not chunk:
            return []
        start = int(self._after_cr and chunk.startswith(b"\n"))
        self._after_cr = chunk.endswith(b"\r")
        *ended, rest = _LINE_END.split(chunk[start:])
        lines = [self._take(piece) for piece in ended]
        self._add(rest)
        return lines

    def rest(self) -> str:
        """What came after the last line end."""
        return self._take(b"")

    def _add(self, piece: bytes) -> None:
        self._partial += piece
        if len(self._partial) > self._limit:
            raise BodyTooLarge

    def _take(self, piece: bytes) -> str:
        self._add(piece)
        line = self._partial.decode("utf-8-sig" if self._first else "utf-8", errors="replace")
        self._partial.clear()
        self._first = False
        return line


class EventParser:
    """Parses events. An event is complete when its blank line arrives, so `feed` never returns a partial one."""

    def __init__(self, limit: int, *, empty_events: bool = False) -> None:
        """With `empty_events`, a name without data is an event too. Some agents end their streams that way."""
        self._limit = limit
        self._empty_events = empty_events
        self._lines = LineSplitter(limit)
        self._name = ""
        self._data: list[str] = []
        self._size = 0
        self._id: str | None = None

    def feed(self, chunk: bytes) -> list[Event]:
        events = []
        for line in self._lines.feed(chunk):
            if line:
                self._read_field(line)
                continue
            if self._data or (self._empty_events and self._name):
                events.append(Event(self._name or "message", "\n".join(self._data), self._id))
            self._name, self._data, self._size = "", [], 0
        return events

    def unfinished(self) -> list[Event]:
        """The partial event at the end of a stream, if there is one."""
        rest = self._lines.rest()
        self._read_field(rest)
        broke_off = self._data or self._name or (rest.strip() and not rest.startswith((":", "id:", "retry:")))
        return [Event(self._name or "message", "\n".join(self._data), self._id)] if broke_off else []

    def _read_field(self, line: str) -> None:
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if field == "event":
            self._name = value
        elif field == "id":
            self._id = value
        elif field == "data":
            self._size += len(value) + 1
            if self._size > self._limit:
                raise BodyTooLarge
            self._data.append(value)
