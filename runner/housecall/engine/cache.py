"""Results of earlier runs on this device, for a suite that asks to reuse them.

One file a trial, named by the hash of all that decides its result, and written as a journal's line is.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from housecall.engine.journal import checked_line, read_checked
from housecall.engine.rig import Rig
from housecall.home import remove_tree, write_private
from housecall.protocol.agent_target import AgentTarget
from housecall.protocol.cases import Case
from housecall.protocol.checks import PythonCheck
from housecall.protocol.results import TrialResult
from housecall.protocol.suite import RunSpec
from housecall.protocol.targets import PythonTarget
from housecall.protocol.text import dump_json

# The rest of a run says which trials there are and what is made of them, and nothing about any one result.
_DECIDING = {
    "target",
    "judge",
    "timeout",
    "pass_score",
    "rounds",
    "skill",
    "world",
    "checks",
    "simulated_user",
    "config",
    "store_content",
    "trace",
}
_PATH = re.compile(r"[\w./@+-]+")
_SUITE_DIR = re.compile(r"\$\{?HOUSECALL_SUITE_DIR\}?\"?/")


class ResultCache:
    def __init__(self, rig: Rig, spec: RunSpec, program: str | None, confined: bool | None) -> None:
        """`program` is the hash of a coding agent's binary. This reads files, so call it in a thread."""
        self._folder = cache_folder(rig.site.home)
        self._reads = not spec.refresh_cache
        written = spec.model_dump(mode="json", include=_DECIDING)
        files = {str(name): _hash(path) for name, path in _named_files(rig, spec)}
        if spec.skill and isinstance(spec.target, AgentTarget):
            from housecall.targets.agents.home import files_of_skill

            files |= {str(path.relative_to(rig.suite_dir)): _hash(path) for path in files_of_skill(rig.suite_dir)}
        self._run = [version("housecall"), written, files, rig.surroundings_of(spec), program, confined]

    def get(self, case: Case, repeat: int) -> TrialResult | None:
        """A damaged entry is a miss. Nothing was spent on a hit, so it has no usage."""
        with suppress(OSError, ValueError):
            if self._reads and (body := read_checked(self._path(case, repeat).read_bytes())):
                result = TrialResult.model_validate_json(body)
                free = dict.fromkeys(("target_usage", "judge_usage", "generator_usage"))
                return result.model_copy(update=free | {"cached": True, "case_id": case.id, "tags": case.tags})
        return None

    def put(self, case: Case, result: TrialResult) -> None:
        """An error may pass, so it is never kept, and it outdates what was. A full disk only costs the entry."""
        path = self._path(case, result.repeat)
        with suppress(OSError):
            if result.outcome not in ("pass", "fail"):
                path.unlink(missing_ok=True)
                return
            if self._folder.is_file() or path.is_dir():
                remove_tree(self._folder if self._folder.is_file() else path)
            write_private(path, checked_line(dump_json(result)))

    def _path(self, case: Case, repeat: int) -> Path:
        key = [self._run, case.model_dump(mode="json", exclude={"id", "tags"}), repeat]
        return self._folder / hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()


def cache_folder(home: Path) -> Path:
    return home / "cache"


def _named_files(rig: Rig, spec: RunSpec) -> Iterator[tuple[Path, Path]]:
    """The scripts and modules that the target and the checks name, with what is in the folders that it `reads`."""
    words = _PATH.findall(_SUITE_DIR.sub(" ", " ".join(_texts(spec.target.as_written()))))
    for kind in (spec.target, *spec.written_checks()):
        if isinstance(kind, PythonTarget | PythonCheck):
            module = kind.function.partition(":")[0]
            words += [module, *(module.replace(".", "/") + end for end in (".py", "/__init__.py"))]
    for root in dict.fromkeys((rig.suite_dir, rig.site.project)):
        paths = [root / word for word in dict.fromkeys(words)]
        paths += [path for name in getattr(spec.target, "reads", ()) for path in (root / name).rglob("*")]
        for path in paths:
            with suppress(OSError):
                if path.is_file() and "__pycache__" not in path.parts:
                    yield path.relative_to(root) if path.is_relative_to(root) else path, path


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def _hash(path: Path) -> str | None:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None
