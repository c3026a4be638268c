"""What the `command` and `tests` checks share: a place that is ready for the command, and running it there."""

import re
import shlex
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from housecall.checks.base import Grade, Ungraded
from housecall.evidence.workspaces.files import TooLarge, Workspace, copy_workspace
from housecall.evidence.workspaces.tampering import undo_tampering, write_afresh
from housecall.protocol.limits import MIB, describe_size
from housecall.protocol.suite.checks.workspace import CommandCheck, RunningCheck
from housecall.protocol.text import clip_start
from housecall.system.files import private_folder, remove_tree
from housecall.system.processes.child import CannotStart, Finished, describe_exit, kept_from_check, run_to_completion
from housecall.system.processes.shell_parsing import expand, named_files, words_of
from housecall.system.waiting import off_loop

MAX_OUTPUT_BYTES = 16 * MIB
TAIL_CHARS = 1200

NO_WORKSPACE = Ungraded("this trial's workspace is gone, so there is nothing to check. Run the suite again")

_WITHHELD = (
    "This check did not get {names}, since it runs the agent's code. To pass it a secret, name the variable in its "
    '"run". It never gets the key of a provider, or any other *_API_KEY.'
)
_WRITTEN = "written.txt"
_NOT_FOUND = 127  # a shell's code for a missing program
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_PROGRAM = re.compile(r"[\w+-][\w.+-]*|/[^$`]+")


class NotRun(Exception):
    def __init__(self, verdict: Grade | Ungraded) -> None:
        self.verdict = verdict


@dataclass(frozen=True)
class Ran:
    succeeded: bool
    exited: bool  # by itself, and not stopped by us
    ending: str  # as the end of a sentence about the command
    tail: str

    def reason(self, verdict: str) -> str:
        return f"{verdict}\n{self.tail}" if self.tail else verdict


@dataclass(frozen=True)
class Place:
    """`folder` is the workspace or a copy of it. `outbox` is fresh, and the only other folder open to the command."""

    spec: RunningCheck
    workspace: Workspace
    folder: Path
    outbox: Path | None = None

    async def run(self, variables: Mapping[str, str]) -> Ran:
        """Raises NotRun if the command's program is missing."""
        withheld = kept_from_check(self.workspace.env, self.spec.run)
        env = {name: value for name, value in self.workspace.env.items() if name not in withheld}
        env |= {"HOUSECALL_SUITE_DIR": str(self.workspace.suite_dir.absolute()), **variables}
        finished = await self._start(f"exec 2>&1; {self.spec.run}", env)
        if finished.returncode == _NOT_FOUND:
            await self._require_program(env)
        if finished.overflowed:
            ending = f"printed more than {describe_size(MAX_OUTPUT_BYTES)}, and was stopped"
        elif finished.returncode is None:
            ending = f"did not end within {self.spec.timeout:g} s"
        else:
            ending = describe_exit(finished.returncode)
        printed = finished.stdout[-8 * TAIL_CHARS :].decode(errors="replace") + finished.stderr
        tail = clip_start(_COLOUR.sub("", printed).strip("\n"), TAIL_CHARS)
        if finished.returncode and (missed := sorted(name for name in withheld if name in printed)):
            tail += "\n" + _WITHHELD.format(names=", ".join(missed))
        exited = finished.returncode is not None and not finished.overflowed
        return Ran(exited and finished.returncode == 0, exited, ending, tail)

    async def _start(self, script: str, env: Mapping[str, str]) -> Finished:
        workspace = self.workspace
        named = named_files(self.spec.run, env, workspace.suite_dir) if workspace.sandbox.confined else []
        command = workspace.sandbox.wrap(
            script,
            cwd=workspace.folder,
            env=env,
            writable=[self.outbox] if self.outbox else [],
            readable=[*named, *workspace.readable],
            copy=None if self.folder == workspace.folder else self.folder,
        )
        timeout = self.spec.timeout
        return await run_to_completion(command, cwd=self.folder, env=env, timeout=timeout, max_stdout=MAX_OUTPUT_BYTES)

    async def _require_program(self, env: Mapping[str, str]) -> None:
        """The exit code alone proves nothing: the code under test can choose it, to have its failure left out."""
        program = expand(next(iter(words_of(self.spec.run)), ""), env)
        if _PROGRAM.fullmatch(program) and (await self._start(f"command -v {shlex.quote(program)}", env)).returncode:
            where = " in the sandbox" if self.workspace.sandbox.confined else ""
            raise NotRun(Ungraded(f"{program} was not found{where}. Install it, and put its folder on PATH"))


@asynccontextmanager
async def prepared(spec: RunningCheck, workspace: Workspace, put_back: Sequence[str] = ()) -> AsyncIterator[Place]:
    """The check's files are written afresh: into a copy if they are held out, or if anything must be put back."""
    if isinstance(spec, CommandCheck) and not (spec.files or spec.held_out):
        yield Place(spec, workspace, workspace.folder)  # nothing to write, copy or collect
        return
    own = Path(tempfile.mkdtemp(prefix="check-", dir=private_folder(workspace.scratch))).absolute()
    place = Place(spec, workspace, own / "copy" if spec.held_out or put_back else workspace.folder, own / "outbox")
    try:
        await off_loop(lambda: _prepare(place, put_back))
        yield place
    finally:
        await off_loop(lambda: remove_tree(own))


def _prepare(place: Place, put_back: Sequence[str]) -> None:
    workspace = place.workspace
    assert place.outbox is not None
    place.outbox.mkdir()
    if not place.spec.held_out:
        write_afresh(workspace.folder, place.spec.files)
        with (workspace.scratch / _WRITTEN).open("a", encoding="utf-8") as listing:
            listing.writelines(f"{name}\n" for name in place.spec.files)
    if place.folder != workspace.folder:
        copy_workspace(workspace.folder, place.folder)
        undo_tampering(workspace, place.folder, put_back)
        write_afresh(place.folder, place.spec.files)


def written_by_checks(workspace: Workspace) -> list[str]:
    """The files that are in the workspace because a visible check wrote them, and not the agent."""
    listing = workspace.scratch / _WRITTEN
    return listing.read_text("utf-8").split("\n") if listing.exists() else []


FAILURES = (NotRun, TooLarge, CannotStart, OSError)


def verdict_for(spec: RunningCheck, error: Exception) -> Grade | Ungraded:
    """What one of FAILURES means for the check."""
    if isinstance(error, NotRun):
        return error.verdict
    if isinstance(error, TooLarge):  # the agent's doing, so it fails under `negate` too
        return Grade(spec.negate, f"the workspace has {error}, which is past the limit for a check")
    if isinstance(error, CannotStart):
        return Ungraded(str(error))
    return Ungraded(f"the check's files could not be prepared: {error}. Check that disk")
