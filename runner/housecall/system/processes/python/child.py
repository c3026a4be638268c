"""Starts a Python child that imports one function, and sends it calls."""

import asyncio
import json
import os
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from housecall.errors import UsageError
from housecall.protocol.limits import MAX_ANSWER_BYTES, MAX_JSON_DEPTH, MAX_JSON_VALUES
from housecall.protocol.text import parse_json
from housecall.system.processes.child import Child, cannot_start, describe_exit, start_child
from housecall.system.processes.python.interpreter import Interpreter
from housecall.system.processes.python.signatures import CONTEXT, FILES, Parameter, Role, bind
from housecall.system.processes.python.worker.values import Limits

# For starting Python and importing the function. Too low, and a project that loads a model on import never starts;
# too high, and a module that starts serving when it is imported keeps its user waiting for the explanation.
IMPORT_SECONDS = 120.0

# For a child that has hung up to exit by itself. Too low, and its exit handlers are cut off, or a crash is reported
# without its code; too high, and a thread that never ends delays the end of the run.
EXIT_SECONDS = 1.0

LIMITS = Limits(MAX_ANSWER_BYTES, MAX_JSON_VALUES, MAX_JSON_DEPTH)

# An envelope has five parts of the largest size, and JSON may escape one byte as six.
_MAX_FRAME_BYTES = 32 * MAX_ANSWER_BYTES
_SCRIPT = Path(__file__).parent / "worker" / "boot.py"

_GUARD = 'Code that should not run on import belongs under `if __name__ == "__main__":`.'
_ADVICE = {
    "timeout": _GUARD,
    "exited": _GUARD,
    "no_function": "Name a function as module:function or path/to/file.py:function.",
    "no_package": "Install it for that Python, or set HOUSECALL_PYTHON to the Python that runs your project.",
}


class CannotLoad(UsageError):
    """The function could not be imported."""


class CallFailed(Exception):
    """The function gave no value. `kind` is raised, assertion, exited, died, not_json, too_large or timeout."""

    def __init__(self, kind: str, message: str, detail: str = "") -> None:
        super().__init__(f"{message}\n{detail}" if detail else message)
        self.kind = kind
        self.message = message
        self.detail = detail


@dataclass(frozen=True)
class Turn:
    """The setting of one call to a target: the folder for the files that it returns, and environment variables."""

    output: Path
    variables: Mapping[str, str]  # only a child gets them, since it serves one trial at a time


@dataclass(frozen=True)
class Returned:
    value: Any
    seconds: float


@dataclass(frozen=True)
class Launch:
    """How a project's Python children start."""

    interpreter: Interpreter
    project: Path
    suite_dir: Path
    env: Mapping[str, str]


class PythonChild:
    def __init__(self, function: str, child: Child, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.function = function
        self.parameters: Sequence[Parameter] = ()
        self._child = child
        self._reader = reader
        self._writer = writer
        self._in_sync = True

    @property
    def usable(self) -> bool:
        """False once it has died, or was left in the middle of a call."""
        return self._in_sync and self._child.returncode is None and not self._reader.at_eof()

    async def call(self, role: Role, values: Mapping[str, Any], timeout: float, turn: Turn | None = None) -> Returned:
        """Call the function with those of the values that it asks for. Raises CallFailed or SignatureMismatch."""
        binding = bind(self.function, self.parameters, role)
        args, kwargs = binding.fill(values)
        self._child.stdout.forget()
        self._child.stderr.forget()
        request = {
            "args": args,
            "kwargs": kwargs,
            "context_at": binding.places_of(CONTEXT),
            "paths_at": binding.places_of(FILES),
            "output": turn and turn.output,
            "variables": dict(turn.variables) if turn else {},
        }
        reply = await self._ask(request, timeout)
        return Returned(reply["value"], reply["seconds"])

    async def load(self, launch: Launch) -> None:
        folders = [launch.suite_dir, launch.project, launch.project / "src"]
        request = {
            "function": self.function,
            "folders": [str(folder) for folder in dict.fromkeys(folders) if folder.is_dir()],
            "limits": LIMITS._asdict(),
        }
        try:
            reply = await self._ask(request, IMPORT_SECONDS)
        except CallFailed as failure:
            advice = _ADVICE.get(failure.kind, "Fix that, or set HOUSECALL_PYTHON if your project uses another Python.")
            raise CannotLoad(
                f"Could not load {self.function}: {failure}\nThe Python used was {launch.interpreter}.\n{advice}"
            ) from None
        self.parameters = [Parameter(*parameter) for parameter in reply["parameters"]]

    async def hang_up(self) -> None:
        """Close the connection. An idle child gets time to exit normally, and to run its exit handlers."""
        idle = self.usable
        self._writer.transport.abort()
        if idle:
            await self._wait_for_exit()

    async def _ask(self, request: Mapping[str, Any], timeout: float) -> dict[str, Any]:
        self._in_sync = False
        if not self._writer.is_closing():
            data = json.dumps(request, default=os.fspath).encode()
            self._writer.write(len(data).to_bytes(4, "big") + data)
        reading, exiting = asyncio.create_task(self._receive()), asyncio.create_task(self._child.wait())
        try:
            done, _ = await asyncio.wait([reading, exiting], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if done == {exiting}:  # its last reply may still be on the way
                await asyncio.wait([reading], timeout=EXIT_SECONDS)
            reply = reading.result() if reading.done() else None
        finally:
            reading.cancel()
            exiting.cancel()
        if not done:
            raise CallFailed("timeout", f"it did not finish within {timeout:g} s.", self._child.last_lines())
        if reply is None:
            code = await self._wait_for_exit()
            ending = "broke its connection to Housecall" if code is None else describe_exit(code)
            raise CallFailed("died", f"the Python process {ending}.", self._child.last_lines())
        self._in_sync = reply.get("failure") != "exited"
        if "failure" in reply:
            printed = "" if self._in_sync else self._child.stderr.last_lines()
            raise CallFailed(reply["failure"], reply["message"], "\n".join(filter(None, [reply["detail"], printed])))
        return reply

    async def _receive(self) -> dict[str, Any] | None:
        with suppress(EOFError, OSError, ValueError):
            size = int.from_bytes(await self._reader.readexactly(4), "big")
            if size <= _MAX_FRAME_BYTES and isinstance(reply := parse_json(await self._reader.readexactly(size)), dict):
                return reply
        return None

    async def _wait_for_exit(self) -> int | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(EXIT_SECONDS):
                await self._child.wait()
        return self._child.returncode


@asynccontextmanager
async def start_python(function: str, launch: Launch) -> AsyncIterator[PythonChild]:
    """A child that has imported the function, for the length of the block. Raises CannotStart or CannotLoad."""
    # PYTHONOPTIMIZE would strip the asserts out of a check, and so pass it.
    env = {name: value for name, value in launch.env.items() if name != "PYTHONOPTIMIZE"}
    env |= {"PYTHONDONTWRITEBYTECODE": "1", "HOUSECALL_SUITE_DIR": str(launch.suite_dir)}
    python = str(launch.interpreter.path)
    try:
        ours, theirs = socket.socketpair()
    except OSError as error:
        raise cannot_start(python, error) from error
    async with AsyncExitStack() as stack:
        stack.enter_context(ours)
        with theirs:
            argv = [python, "-u", str(_SCRIPT), str(theirs.fileno())]
            started = start_child(argv, cwd=launch.project, env=env, pass_fds=[theirs.fileno()])
            child = await stack.enter_async_context(started)
        python_child = PythonChild(function, child, *await asyncio.open_connection(sock=ours))
        stack.push_async_callback(python_child.hang_up)
        await python_child.load(launch)
        yield python_child
