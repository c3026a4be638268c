"""Run a child to completion, within a time limit and a limit on its output."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from housecall.system.processes.child import GRACE_SECONDS, Child, start_child
from housecall.system.processes.pipes import TAIL_BYTES

# How long descendants may go on writing once the child has exited. Too low, and a filter such as `tee` loses the end
# of the output; too high, and every child that leaves a background process behind is that much slower.
DRAIN_SECONDS = 0.5


@dataclass(frozen=True)
class Finished:
    """`returncode` is None unless the child exited by itself. `stdout` is empty if it `overflowed`."""

    returncode: int | None
    stdout: bytes
    stderr: str  # its last lines
    last_lines: str  # of stderr or, if that is empty, of stdout
    seconds: float
    overflowed: bool
    log: str = ""  # all that is kept of stderr

    @property
    def timed_out(self) -> bool:
        return self.returncode is None and not self.overflowed


class _Capture:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.data = bytearray()
        self.overflowed = asyncio.Event()

    def add(self, chunk: bytes) -> None:
        if self.overflowed.is_set() or len(self.data) + len(chunk) > self._limit:
            self.overflowed.set()
            self.data.clear()
        else:
            self.data += chunk


async def run_to_completion(
    command: str | Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    max_stdout: int,
    stdin: bytes = b"",
    grace: float = GRACE_SECONDS,
) -> Finished:
    """Whatever the child does, it and its descendants are gone when this returns. Raises CannotStart."""
    capture = _Capture(max_stdout)
    async with start_child(command, cwd=cwd, env=env, stdin=stdin, grace=grace, on_stdout=capture.add) as child:
        returncode, seconds = await wait_for_end(child, capture.overflowed, timeout)
        # Taken before the group is ended: what a descendant prints as it dies is no part of the result.
        return Finished(
            returncode=returncode,
            stderr=child.stderr.last_lines(),
            last_lines=child.last_lines(),
            stdout=bytes(capture.data),
            seconds=seconds,
            overflowed=capture.overflowed.is_set(),
            log=child.stderr.last_lines(TAIL_BYTES, TAIL_BYTES),
        )


async def wait_for_end(child: Child, overflowed: asyncio.Event, timeout: float) -> tuple[int | None, float]:
    """Its exit code, unless it overflowed or timed out first, and the seconds taken. Its output is then all read."""
    started = time.monotonic()
    waits = [asyncio.ensure_future(wait) for wait in (child.wait(), overflowed.wait())]
    try:
        await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
    ending = child.returncode, time.monotonic() - started
    if child.returncode is not None and not overflowed.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await child.stdout.closed.wait()
    child.stdout.catch_up()
    return ending
