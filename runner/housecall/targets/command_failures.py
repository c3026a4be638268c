"""Explain why a command failed, above all when it never found its own files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePath

from housecall.processes.child import describe_exit
from housecall.processes.commands import words_of
from housecall.targets.base import AgentError, AgentUnreachable

_NEVER_RAN = {126: "a shell's code for a program that cannot be run", 127: "a shell's code for a missing program"}
_NOT_FOUND = re.compile(
    r"no such file|not found|can(?:no|')t (?:open|find|cd)|could not open|no module named|unable to access",
    re.IGNORECASE,
)
_NAME = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|([^\s'":]+)""")


@dataclass(frozen=True)
class Surroundings:
    """`visible` is what the command's sandbox shows beyond the system and the workspace, or None without one."""

    command: str
    suite_dir: Path
    workspace: Path
    visible: Sequence[Path] | None

    def failure(self, code: int, printed: str, log: str | None) -> AgentError:
        headline = f"CommandFailed: the command {describe_exit(code)}"
        headline += f", {_NEVER_RAN[code]}." if code in _NEVER_RAN else "."
        complaints = [line for line in printed.split("\n") if _NOT_FOUND.search(line)]
        misplaced = list(self._files_left_in_suite_dir())
        missed = [file for word, file in misplaced if any(PurePath(word).name in line for line in complaints)]
        # A command that changes folder first may well have found its files, unless a sandbox hid them.
        found_them = self.visible is None and "cd" in words_of(self.command)
        suspects = missed or ([] if found_them else [file for _, file in misplaced])
        hint = ""
        if unseen := None if missed else next(self._out_of_sight(complaints), None):
            hint = (
                f"The command runs in a sandbox, which hides {unseen} in the suite's folder. "
                f"If the agent may see it, list it under the target's reads: [{unseen}]."
            )
        elif suspects:
            hint = (
                f"The command runs in the trial's own workspace, and {suspects[0]} is in the suite's folder. "
                f'Name it as "$HOUSECALL_SUITE_DIR/{suspects[0]}".'
            )
        elif complaints and self.visible is not None:
            hint = (
                "The command runs in a sandbox, where it sees only the system, the programs on PATH, its workspace, "
                "the files that it names and the target's reads."
            )
        failure = AgentUnreachable if code in _NEVER_RAN or missed or unseen else AgentError
        return failure(paragraphs(headline, printed, hint), log=log)

    def _files_left_in_suite_dir(self) -> Iterator[tuple[str, str]]:
        """Each word of the command that names a file in the suite's folder and not in the workspace, and that file."""
        for before, word in pairwise(["", *words_of(self.command)]):
            file = word.replace(".", "/") + ".py" if before == "-m" else word.rpartition("=")[2].removeprefix("./")
            with suppress(OSError, ValueError):  # a word may be too long to be a file's name
                if (self.suite_dir / file).is_file() and not (self.workspace / file).exists():
                    yield word.rpartition("=")[2], file

    def _out_of_sight(self, complaints: Sequence[str]) -> Iterator[str]:
        """What the complaints name that is in the suite's folder, as a path or a module, and that was not shown."""
        if self.visible is None:
            return
        folders = [path.parent for path in self.visible]
        for line in complaints:
            for name in (found[found.lastindex or 0] for found in _NAME.finditer(line)):
                paths = [Path(name)]
                if "module" in line.lower() and f"'{name}'" in line:
                    paths += [folder / f"{name}{ending}" for folder in folders for ending in ("", ".py", ".js")]
                for path in paths:
                    with suppress(OSError, ValueError):
                        shown = any(path.is_relative_to(each) for each in (*self.visible, self.workspace))
                        if self.suite_dir in path.parents and not shown and path.exists():
                            yield str(path.relative_to(self.suite_dir))


def paragraphs(*parts: str) -> str:
    return "\n".join(part for part in parts if part)
