"""Find the files that a shell command or a Python function names, and hash them."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from housecall.system.processes.shell_parsing import named_files, words_of
from housecall.system.project import Project

_INSTALLED = frozenset({".git", "__pycache__", "node_modules", ".venv"})
_PATH = re.compile(r"[\w./@+-]+")
_SUITE_DIR = re.compile(r"\$\{?HOUSECALL_SUITE_DIR\}?\"?/")


def shown_to_command(project: Project, command: str) -> Iterator[Path]:
    """The files that a command names, which its sandbox lets it read."""

    folder = project.suite_dir.absolute()
    return files_in(named_files(command, {**project.env, "HOUSECALL_SUITE_DIR": str(folder)}, folder))


def code_of_command(project: Project, command: str) -> Iterator[Path]:
    """The command's program, and each word that may be a script's path, also after a `cd` or within `sh -c`."""
    program = next((word for word in words_of(command) if "=" not in word), "")
    with suppress(ValueError):
        if found := shutil.which(program, path=project.env.get("PATH", os.defpath)):
            yield Path(found)
    yield from _beside(project, _PATH.findall(_SUITE_DIR.sub(" ", command)))


def code_of_function(project: Project, function: str) -> Iterator[Path]:
    module = function.partition(":")[0]
    return _beside(project, [module, *(module.replace(".", "/") + end for end in (".py", "/__init__.py"))])


def hash_of(path: Path) -> str | None:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _beside(project: Project, names: list[str]) -> Iterator[Path]:
    return filter(os.path.isfile, (root / name for root in (project.suite_dir, project.folder) for name in names))


def files_in(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if os.path.isfile(path):  # noqa: PTH113 (which never raises)
            yield path
        elif path.name not in _INSTALLED:
            for parent, folders, names in os.walk(path):
                folders[:] = set(folders) - _INSTALLED
                yield from filter(os.path.isfile, (Path(parent, name) for name in names))
