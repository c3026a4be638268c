"""Pipes to and from a child that never block the runner and keep a bounded amount."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from housecall.protocol.limits import KIB, MIB, describe_size
from housecall.protocol.text import CUT, clip_start

TAIL_BYTES = 16 * KIB
MAX_LOG_BYTES = 64 * MIB

_CHUNK_BYTES = 64 * KIB
_MAX_PIPE_BYTES = 1 * MIB
_HALF_A_CHARACTER = re.compile(rb"^[\x80-\xbf]{1,3}")


class Output:
    """A child's stdout or stderr. It is always read, so the child never blocks, and only its tail is kept."""

    def __init__(self, *listeners: Callable[[bytes], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._listeners = listeners
        self._tail = b""
        self._cut = False
        self.closed = asyncio.Event()
        self._fd, self.childs_end = os.pipe()
        os.set_blocking(self._fd, False)
        self._loop.add_reader(self._fd, self._read)

    def last_lines(self, count: int = 20, limit: int = 2000) -> str:
        """The end of what has been written so far, in at most `limit` characters."""
        self.catch_up()
        tail = CUT.encode() + _HALF_A_CHARACTER.sub(b"", self._tail) if self._cut else self._tail
        text = tail.decode(errors="replace").rstrip()
        lines = text.split("\n")
        if len(lines) > count:
            text = "\n".join([CUT, *lines[-count:]])
        return clip_start(text, limit)

    def forget(self) -> None:
        """Drop the tail, so that one call's output is not reported with the next call's failure."""
        self.catch_up()
        self._tail, self._cut = b"", False

    def catch_up(self) -> None:
        """Read what is in the pipe now, up to a limit, since the child may never stop writing."""
        taken = 0
        while taken < _MAX_PIPE_BYTES and (size := self._read()):
            taken += size

    def close(self) -> None:
        self.catch_up()
        self._stop()

    def _read(self) -> int:
        if self.closed.is_set():
            return 0
        try:
            chunk = os.read(self._fd, _CHUNK_BYTES)
        except BlockingIOError:
            return 0
        if not chunk:
            self._stop()
            return 0
        self._cut = self._cut or len(self._tail) + len(chunk) > TAIL_BYTES
        self._tail = (self._tail + chunk)[-TAIL_BYTES:]
        for listener in self._listeners:
            listener(chunk)
        return len(chunk)

    def _stop(self) -> None:
        if not self.closed.is_set():
            self.closed.set()
            self._loop.remove_reader(self._fd)
            os.close(self._fd)


class Input:
    """A child's stdin. It writes the data as fast as the child reads it, and then closes the pipe."""

    def __init__(self, data: bytes) -> None:
        self._loop = asyncio.get_running_loop()
        self._rest = memoryview(data)
        self._open = True
        self.childs_end, self._fd = os.pipe()
        os.set_blocking(self._fd, False)
        self._loop.add_writer(self._fd, self._write)

    def close(self) -> None:
        if self._open:
            self._open = False
            self._loop.remove_writer(self._fd)
            os.close(self._fd)

    def _write(self) -> None:
        try:
            self._rest = self._rest[os.write(self._fd, self._rest) :]
        except BlockingIOError:
            return
        except BrokenPipeError:  # a child need not read its input
            self.close()
        if not self._rest:
            self.close()


class Log:
    """A private file that receives a child's output, until it is large enough or the disk is full."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._room = MAX_LOG_BYTES

    def write(self, chunk: bytes) -> None:
        if self._room < 0:
            return
        kept, self._room = chunk[: self._room], self._room - len(chunk)
        if self._room < 0:
            kept += f"{CUT}\nThe log stops here, at {describe_size(MAX_LOG_BYTES)}.\n".encode()
        with suppress(OSError):  # a full disk must not stop the child's output from being read
            os.write(self._fd, kept)

    def close(self) -> None:
        os.close(self._fd)
