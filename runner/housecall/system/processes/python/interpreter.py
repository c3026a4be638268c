"""Find the Python that runs a project's own code."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from housecall.errors import UsageError

_VENV_NAMES = (".venv", "venv")
_PROGRAM = "Scripts/python.exe" if os.name == "nt" else "bin/python"


class Interpreter(NamedTuple):
    path: Path  # never resolved: a virtual environment's python is a link, and only the link has its packages
    how: str
    is_fallback: bool = False  # Housecall's own, used because the project has none

    def __str__(self) -> str:
        return f"{self.path} ({self.how})"


def find_interpreter(project: Path, env: Mapping[str, str]) -> Interpreter:
    """The first of HOUSECALL_PYTHON, the project's environment, the active one and our own. Raises UsageError."""
    project = Path(os.path.normpath(project.absolute()))
    if override := env.get("HOUSECALL_PYTHON"):
        return Interpreter(_override(override, project, env), "named by HOUSECALL_PYTHON")
    for folder in _up_to_repository_root(project):
        for venv in (folder / name for name in _VENV_NAMES):
            if _runnable(venv / _PROGRAM):
                return Interpreter(venv / _PROGRAM, f"the project's {venv.name}")
            if os.path.lexists(venv / "pyvenv.cfg"):
                # Another Python would run the project with other packages, and say nothing.
                raise UsageError(
                    f"The project's environment {venv} has no working {_PROGRAM}. "
                    "Create it again, or set HOUSECALL_PYTHON to the Python that runs your project."
                )
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if (active := env.get(variable)) and _runnable(path := Path(active).absolute() / _PROGRAM):
            return Interpreter(path, f"the active environment, from {variable}")
    return Interpreter(Path(sys.executable), "Housecall's own, since the project has no .venv", is_fallback=True)


def _override(value: str, project: Path, env: Mapping[str, str]) -> Path:
    named = project / os.path.expanduser(value)  # noqa: PTH111 (Path's own raises for an unknown user)
    candidates = [named, named / _PROGRAM]
    if os.sep not in value and (on_path := shutil.which(value, path=env.get("PATH", os.defpath))):
        candidates.insert(0, Path(on_path).absolute())
    for candidate in candidates:
        if _runnable(candidate):
            return candidate
    raise UsageError(
        f'HOUSECALL_PYTHON is "{value}", which is not a program that can be run. '
        "Set it to your project's Python, such as .venv/bin/python, or unset it."
    )


def _up_to_repository_root(project: Path) -> Iterator[Path]:
    """The project and its parents, up to the Git root. Outside Git only the project: a venv above may be anyone's."""
    folders = [project, *project.parents]
    root = next((index for index, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    yield from folders[: root + 1]


def _runnable(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.is_file()
