"""Read the files and folders that a case or a check names under `files`, before the suite is validated."""

import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from housecall.protocol.base import Where
from housecall.protocol.checks.kinds import CHECK_KINDS
from housecall.protocol.limits import MAX_SUITE_BYTES, describe_size
from housecall.protocol.suite.files import no_file_is_a_folder, relative_name
from housecall.protocol.text import quote
from housecall.suites.document import SuiteError
from housecall.system.files import contained

_LEFT_OUT = frozenset({".git", "__pycache__", ".DS_Store"})
# A plain YAML word reaches us as text.
_TRUE = (True, "true", "True")
_FLAGS = (*_TRUE, False, "false", "False")
_CHECKS_WITH_FILES = [name for name, kind in CHECK_KINDS.items() if "files" in kind.model_fields]
_FORMS = 'must be a file or folder, or a list of them. For text that stands in the suite, use "setup".'


def attach_files(suite: dict[str, Any], folder: Path, say: Callable[[Where, str], str]) -> None:
    """Replace each `files` entry with the files that it names. A folder stands for its contents. Raises SuiteError.

    A missing or unsafe file only makes its own case unscored, unless that leaves no case to run.
    """
    reader = _Reader(folder, say)
    reader.checks_of(suite, ())
    cases, unusable = list(_mappings(suite.get("cases"))), []
    for index, case in cases:
        if case.get("files") is not None:
            try:
                case["files"] = list(reader.case_files(case["files"], ("cases", index, "files")))
            except _Unusable as error:
                case["files"], case["files_problem"] = [], error.why
                unusable.append(error)
        if "checks" in case:
            reader.checks_of(case, ("cases", index))
        for step, turn in _mappings(case.get("turns")):
            reader.checks_of(turn, ("cases", index, "turns", step))
    if unusable and len(unusable) == len(cases):
        raise unusable[0]


class _Unusable(SuiteError):
    def __init__(self, located: str, why: str) -> None:
        super().__init__(located)
        self.why = why


def _mappings(items: Any) -> Iterator[tuple[int, dict[str, Any]]]:
    if isinstance(items, list):
        yield from ((index, item) for index, item in enumerate(items) if isinstance(item, dict))


class _Reader:
    def __init__(self, folder: Path, say: Callable[[Where, str], str]) -> None:
        self._folder = folder.resolve()
        self._say = say
        self._read: dict[Path, dict[str, Any]] = {}
        self._size = 0

    def checks_of(self, holder: dict[str, Any], where: Where) -> None:
        for number, check in _mappings(holder.get("checks")):
            if check.get("type") in _CHECKS_WITH_FILES and isinstance(check.get("files"), str | list):
                place = (*where, "checks", number, "files")
                found = self._find(check["files"], place)
                check["files"] = {name: self._text(path, place) for name, path in found.items()}

    def case_files(self, written: Any, where: Where) -> Iterator[dict[str, Any]]:
        """A file that is for evaluators only is left out of any folder that the agent gets."""
        given: list[Any] = []
        hidden: list[Any] = []
        for entry in written if isinstance(written, list) else [written]:
            if not isinstance(entry, dict):
                given.append(entry)
                continue
            if (only := entry.get("evaluator_only", False)) not in _FLAGS:
                raise self._refuse(where, '"evaluator_only" must be true or false.')
            (hidden if only in _TRUE else given).append({key: entry[key] for key in entry if key != "evaluator_only"})
        secret = self._find(hidden, where)
        kept_back = set(secret.values())
        shown = {name: path for name, path in self._find(given, where).items() if path not in kept_back}
        if twice := min(shown.keys() & secret.keys(), default=None):
            raise self._refuse(where, f'two files would be named {quote(twice)}. Give one a "name".')
        try:
            no_file_is_a_folder(dict.fromkeys(shown | secret, ""))
        except ValueError as clash:
            raise self._refuse(where, f"{clash}.") from None
        for name, path in (shown | secret).items():
            try:
                relative_name(name)
            except ValueError as unsafe:
                raise self._unusable(where, f"{unsafe}.") from None
            if path not in self._read:
                self._read[path] = self._measure(path, where)
            yield {"name": name, **self._read[path]} | ({"evaluator_only": True} if name in secret else {})

    def _find(self, written: Any, where: Where) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for entry in written if isinstance(written, list) else [written]:
            source, name = (entry.get("path"), entry.get("name")) if isinstance(entry, dict) else (entry, None)
            odd = isinstance(entry, dict) and entry.keys() - {"path", "name"}
            if odd or not isinstance(source, str) or not isinstance(name, str | None):
                raise self._refuse(where, f'"files" {_FORMS}')
            for inner, path in self._expand(source, name, where):
                if found.setdefault(inner, path) != path:
                    raise self._refuse(where, f'two files would be named {quote(inner)}. Give one a "name".')
        return found

    def _expand(self, source: str, name: str | None, where: Where) -> Iterator[tuple[str, Path]]:
        root = self._inside(source, where)
        if not os.path.exists(root):  # noqa: PTH110  # unlike Path's, it takes a name that is too long
            raise self._unusable(where, f"there is no file or folder {quote(source)}. Paths are relative to the suite.")
        if root == self._folder:
            raise self._refuse(where, "the suite's own folder holds what is expected. Name a folder inside it.")
        if not root.is_dir():
            yield name or source.replace("\\", "/").rpartition("/")[2], root
            return
        paths = sorted(path for path in root.rglob("*") if not _LEFT_OUT.intersection(path.relative_to(root).parts))
        files = [path for path in paths if path.is_symlink() or not path.is_dir()]
        if not files:
            raise self._refuse(where, f"the folder {quote(source)} has no files. Add some, or remove it here.")
        for path in files:
            inner = path.relative_to(root).as_posix()
            yield f"{name}/{inner}" if name else inner, self._inside(self._name(path), where)

    def _inside(self, name: str, where: Where) -> Path:
        try:
            return contained(self._folder, name)
        except ValueError as error:
            raise self._unusable(where, f"{quote(name)} {error}. Keep the files in the suite's folder.") from None

    def _measure(self, path: Path, where: Where) -> dict[str, Any]:
        size = self._count(path, where)
        try:
            with path.open("rb") as file:
                return {
                    "path": self._name(path),
                    "sha256": hashlib.file_digest(file, "sha256").hexdigest(),
                    "size": size,
                }
        except OSError as error:
            raise self._unreadable(path, error, where) from None

    def _text(self, path: Path, where: Where) -> str:
        self._count(path, where)
        try:
            return path.read_bytes().decode()
        except OSError as error:
            raise self._unreadable(path, error, where) from None
        except UnicodeDecodeError:
            message = f"{quote(self._name(path))} is not UTF-8 text, as a check's files must be. Save it as UTF-8."
            raise self._refuse(where, message) from None

    def _count(self, path: Path, where: Where) -> int:
        if not path.is_file():
            raise self._unusable(where, f"{quote(self._name(path))} is not a regular file. Put a copy in its place.")
        self._size += (size := path.stat().st_size)
        if self._size > MAX_SUITE_BYTES:
            limit = describe_size(MAX_SUITE_BYTES)
            raise self._refuse(where, f"the suite's files are past the limit of {limit}. Leave some out.")
        return size

    def _name(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()

    def _unreadable(self, path: Path, error: OSError, where: Where) -> SuiteError:
        return self._unusable(
            where, f"{quote(self._name(path))} cannot be read: {error.strerror}. Check its permissions."
        )

    def _unusable(self, where: Where, message: str) -> SuiteError:
        return _Unusable(self._say(where, message), message)

    def _refuse(self, where: Where, message: str) -> SuiteError:
        return SuiteError(self._say(where, message))
