"""A shell command as the agent: the input on its stdin, the answer on its stdout."""

import os
import re
import shlex
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePath
from typing import Any

from housecall.processes.child import CannotStart, describe_exit
from housecall.processes.completion import Finished, run_to_completion
from housecall.protocol.cases import Message
from housecall.protocol.limits import MAX_ANSWER_BYTES
from housecall.protocol.results import Answer
from housecall.protocol.targets import CommandTarget
from housecall.protocol.text import as_text, dump_json, well_formed
from housecall.targets.answers import make_answer, too_large
from housecall.targets.base import (
    AgentError,
    AgentUnreachable,
    Conversation,
    NotTheAgentsFault,
    TrialContext,
    timed_out,
)

_HISTORY_FILE = "HOUSECALL_HISTORY_FILE"
_NEVER_RAN = {126: "a shell's code for a program that cannot be run", 127: "a shell's code for a missing program"}
_NOT_FOUND = re.compile(
    r"no such file|not found|can(?:no|')t (?:open|find)|could not open|no module named|unable to access", re.IGNORECASE
)


class CommandAgent:
    def __init__(self, spec: CommandTarget, *, suite_dir: Path, env: Mapping[str, str]) -> None:
        self._command = spec.run
        self._suite_dir = suite_dir.absolute()
        self._env = {name: value for name, value in env.items() if name != _HISTORY_FILE}

    @asynccontextmanager
    async def converse(self, trial: TrialContext) -> AsyncIterator[Conversation]:
        env = self._env | {
            "HOUSECALL_SUITE_DIR": str(self._suite_dir),
            "HOUSECALL_CONVERSATION_ID": trial.conversation_id,
        }
        yield _Conversation(self._command, self._suite_dir, env, trial)


@dataclass(frozen=True)
class _Conversation:
    command: str
    suite_dir: Path
    env: dict[str, str]
    trial: TrialContext

    async def send(self, message: Any, history: Sequence[Message]) -> Answer:
        finished = await self._run(message, history)
        if finished.overflowed:
            raise too_large()
        if finished.returncode is None:
            raise AgentError(_paragraphs(str(timed_out(self.trial.timeout)), finished.stderr))
        if finished.returncode != 0:
            raise self._failure(finished.returncode, finished.last_lines)
        text = finished.stdout.decode(errors="replace")
        return make_answer(text[:-2] if text.endswith("\r\n") else text.removesuffix("\n"), finished.seconds)

    async def _run(self, message: Any, history: Sequence[Message]) -> Finished:
        try:
            workspace = self.trial.workspace().absolute()
            with _history_file(history, workspace.parent) as variables:
                return await run_to_completion(
                    self.command,
                    cwd=workspace,
                    env=self.env | variables,
                    stdin=well_formed(as_text(message)).encode(),
                    timeout=self.trial.timeout,
                    max_stdout=MAX_ANSWER_BYTES + len("\r\n"),
                )
        except CannotStart as error:
            raise NotTheAgentsFault(str(error), fatal=not error.shortage) from error
        except OSError as error:
            raise NotTheAgentsFault(f"Could not prepare the trial's files: {error}. Check that disk.") from error

    def _failure(self, code: int, printed: str) -> AgentError:
        headline = f"CommandFailed: the command {describe_exit(code)}"
        headline += f", {_NEVER_RAN[code]}." if code in _NEVER_RAN else "."
        complaints = [line for line in printed.split("\n") if _NOT_FOUND.search(line)]
        misplaced = list(self._files_left_in_suite_dir())
        missed = [file for word, file in misplaced if any(PurePath(word).name in line for line in complaints)]
        # A command that changes folder first may well have found its files.
        suspects = missed or ([] if "cd" in _words(self.command) else [file for _, file in misplaced])
        hint = ""
        if suspects:
            hint = (
                f"The command runs in the trial's own workspace, and {suspects[0]} is in the suite's folder. "
                f'Name it as "$HOUSECALL_SUITE_DIR/{suspects[0]}".'
            )
        failure = AgentUnreachable if code in _NEVER_RAN or missed else AgentError
        return failure(_paragraphs(headline, printed, hint))

    def _files_left_in_suite_dir(self) -> Iterator[tuple[str, str]]:
        """Each word of the command that names a file in the suite's folder and not in the workspace, and that file."""
        for before, word in pairwise(["", *_words(self.command)]):
            file = word.replace(".", "/") + ".py" if before == "-m" else word.rpartition("=")[2].removeprefix("./")
            with suppress(OSError, ValueError):  # a word may be too long to be a file's name
                if (self.suite_dir / file).is_file() and not (self.trial.folder / file).exists():
                    yield word.rpartition("=")[2], file


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return command.split()


def _paragraphs(*parts: str) -> str:
    return "\n".join(part for part in parts if part)


@contextmanager
def _history_file(history: Sequence[Message], folder: Path) -> Iterator[dict[str, str]]:
    """The variable that names a file of the earlier turns. It is beside the workspace, where checks will not see it."""
    if not history:
        yield {}
        return
    fd, name = tempfile.mkstemp(prefix="history-", suffix=".json", dir=folder)
    try:
        with os.fdopen(fd, "wb") as file:
            file.write(dump_json([{"role": turn.role, "content": well_formed(turn.content)} for turn in history]))
        yield {_HISTORY_FILE: name}
    finally:
        with suppress(OSError):
            Path(name).unlink()
