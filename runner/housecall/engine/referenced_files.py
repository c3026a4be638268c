"""The files that a run's target and checks name, and the guard that keeps held-out ones from the agent."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from housecall.errors import UsageError
from housecall.protocol.suite.agent_target import AgentTarget
from housecall.protocol.suite.grading import LEAST_LEAK_CHARS
from housecall.protocol.suite.spec import RunSpec
from housecall.protocol.suite.targets import CommandTarget
from housecall.system.processes.shell_parsing import named_files, words_of
from housecall.system.project import Project

_INSTALLED = frozenset({".git", "__pycache__", "node_modules", ".venv"})
_PATH = re.compile(r"[\w./@+-]+")
_SUITE_DIR = re.compile(r"\$\{?HOUSECALL_SUITE_DIR\}?\"?/")


def shown_to_agent(project: Project, spec: RunSpec) -> Iterator[Path]:
    """What a sandbox lets the target read, apart from its workspace, the system and its tools."""
    if isinstance(spec.target, CommandTarget):
        yield from shown_to_command(project, spec.target.run)
        yield from _files_in(project.suite_dir / name for name in spec.target.reads)
    elif isinstance(spec.target, AgentTarget):
        from housecall.engine.rig import coding_agent
        from housecall.integrations.coding_agents.home import files_of_skill

        yield from _files_in(coding_agent(project, spec.target).files_of_servers())
        yield from files_of_skill(project.suite_dir) if spec.skill else ()


def shown_to_command(project: Project, command: str) -> Iterator[Path]:
    folder = project.suite_dir.absolute()
    return _files_in(named_files(command, {**project.env, "HOUSECALL_SUITE_DIR": str(folder)}, folder))


def code_of_command(project: Project, command: str) -> Iterator[Path]:
    """Its program, and each word that may be a script's path, as it is after a `cd` or within `sh -c`."""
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


def _files_in(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if os.path.isfile(path):  # noqa: PTH113 (which never raises)
            yield path
        elif path.name not in _INSTALLED:
            for parent, folders, names in os.walk(path):
                folders[:] = set(folders) - _INSTALLED
                yield from filter(os.path.isfile, (Path(parent, name) for name in names))


def require_hidden(project: Project, spec: RunSpec) -> None:
    """A visible check counts too, since it runs the agent's code and its output goes back. This blocks."""
    running = [check for check in spec.written_checks() if check.shell_command]
    visible = [check for check in running if not check.is_held_out]
    shared = {text for check in visible for text in check.written_files.values()}
    hidden = {
        hashlib.sha256(text.encode(errors="replace")).hexdigest()
        for check in running
        for text in check.written_files.values()
        if text not in shared and len(text.strip()) >= LEAST_LEAK_CHARS
    }
    evaluators = [file for case in spec.inline_cases for file in case.files if file.evaluator_only]
    hidden |= {file.sha256 for file in evaluators if file.size >= LEAST_LEAK_CHARS}
    hidden -= {file.sha256 for case in spec.inline_cases for file in case.files if not file.evaluator_only}
    if not hidden:
        return
    of_checks = (
        path for run in {check.shell_command or "" for check in visible} for path in shown_to_command(project, run)
    )
    for path in dict.fromkeys(chain(shown_to_agent(project, spec), of_checks)):
        if hash_of(path) in hidden:
            raise UsageError(
                f"{os.path.relpath(path, project.suite_dir)} is held out, but the agent could read it: it is among "
                "what the target, its skill, an MCP server or a visible check is shown. Move it to a folder of its own."
            )
