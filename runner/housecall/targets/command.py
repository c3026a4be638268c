"""A shell command as the agent: the input on its stdin, the answer on its stdout."""

import os
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from housecall.errors import UsageError
from housecall.paths import contained
from housecall.processes.child import CannotStart
from housecall.processes.commands import named_files
from housecall.processes.completion import Finished, run_to_completion
from housecall.protocol.cases import Message
from housecall.protocol.files import OUTPUT_VARIABLE
from housecall.protocol.limits import MAX_ANSWER_BYTES
from housecall.protocol.results import Answer
from housecall.protocol.targets import CommandTarget
from housecall.protocol.text import as_text, dump_json, well_formed
from housecall.targets.answers import make_answer, too_large
from housecall.targets.base import AgentError, Conversation, NotTheAgentsFault, TrialContext, timed_out
from housecall.targets.command_failures import Surroundings, paragraphs

_HISTORY_FILE = "HOUSECALL_HISTORY_FILE"


class CommandAgent:
    def __init__(self, spec: CommandTarget, *, suite_dir: Path, env: Mapping[str, str]) -> None:
        """Raises UsageError if something in `reads` is not in the suite's folder."""
        self._command = spec.run
        self._suite_dir = suite_dir.absolute()
        self._env = {name: value for name, value in env.items() if name != _HISTORY_FILE}
        self._env["HOUSECALL_SUITE_DIR"] = str(self._suite_dir)
        self._readable = named_files(spec.run, self._env, self._suite_dir)
        self._readable += [_to_read(self._suite_dir, name) for name in spec.reads]

    @asynccontextmanager
    async def converse(self, trial: TrialContext) -> AsyncIterator[Conversation]:
        trial.memory.state = {}
        env = {**self._env, **trial.variables, "HOUSECALL_CONVERSATION_ID": trial.conversation_id}
        yield _Conversation(self._command, self._suite_dir, self._readable, env, trial)


def _to_read(suite_dir: Path, name: str) -> Path:
    try:
        if not contained(suite_dir, name).exists():
            raise ValueError("does not exist")
    except (OSError, ValueError) as error:
        raise UsageError(
            f'The target\'s reads: "{name}" {error}. List only files and folders that are in {suite_dir}.'
        ) from None
    return suite_dir / name


@dataclass(frozen=True)
class _Conversation:
    command: str
    suite_dir: Path
    readable: Sequence[Path]
    env: dict[str, str]
    trial: TrialContext

    async def send(self, message: Any, history: Sequence[Message]) -> Answer:
        finished = await self._run(message, history)
        log = finished.log or None
        if finished.returncode is None and not finished.overflowed:
            raise AgentError(paragraphs(str(timed_out(self.trial.timeout)), finished.stderr), log=log)
        if finished.returncode and not finished.overflowed:
            visible = self.readable if self.trial.sandbox.confined else None
            around = Surroundings(self.command, self.suite_dir, self.trial.folder, visible)
            raise around.failure(finished.returncode, finished.last_lines, log)
        text = finished.stdout.decode(errors="replace")
        try:
            if finished.overflowed:
                raise too_large()
            answer = make_answer(text[:-2] if text.endswith("\r\n") else text.removesuffix("\n"), finished.seconds)
        except AgentError as error:
            error.log = log
            raise
        return answer.model_copy(update={"log": log}) if log else answer

    async def _run(self, message: Any, history: Sequence[Message]) -> Finished:
        try:
            workspace, output = self.trial.workspace().absolute(), self.trial.output().absolute()
            with _history_file(history, workspace.parent) as variables:
                env = self.env | variables | {OUTPUT_VARIABLE: str(output)}
                readable = [*self.readable, *map(Path, variables.values())]
                return await run_to_completion(
                    self.trial.sandbox.wrap(self.command, cwd=workspace, env=env, writable=[output], readable=readable),
                    cwd=workspace,
                    env=env,
                    stdin=well_formed(as_text(message)).encode(),
                    timeout=self.trial.timeout,
                    max_stdout=MAX_ANSWER_BYTES + len("\r\n"),
                )
        except CannotStart as error:
            raise NotTheAgentsFault(str(error), fatal=not error.shortage) from error
        except OSError as error:
            raise NotTheAgentsFault(f"Could not prepare the trial's files: {error}. Check that disk.") from error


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
