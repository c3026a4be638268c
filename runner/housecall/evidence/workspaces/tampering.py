"""Find and undo what an agent changed about how the suite's tests are run, as opposed to the code that they test."""

import re
import sys
import tomllib
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from housecall.evidence.workspaces.workspace import Workspace, clear, fill, read_file, walk
from housecall.protocol.limits import MIB

# What pytest, unittest, `node --test`, jest, vitest and `go test` collect unasked.
_TEST = re.compile(
    r"(^|/)(test(_[^/]*)?\.py|[^/]*_test\.(py|go)|(test(-[^/]*)?|[^/]*[._-]test|[^/]*\.spec)\.[cm]?[jt]sx?)$"
    r"|(^|/)(test|__tests__)/.*\.[cm]?[jt]sx?$"
)
_SETTINGS = re.compile(r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|(jest|vitest)\.config\.\w+|\.mocharc\.\w+)$")
_SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
_PYTEST_SECTION = re.compile(r"^\[(tool:)?pytest\].*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
_RUNNERS_MODULES = sys.stdlib_module_names | {
    *("pytest", "_pytest", "pluggy", "iniconfig", "py", "packaging", "pygments", "sitecustomize", "usercustomize")
}
_MODULE = re.compile(r"(\w+)(\.pyc?|(\.[\w-]+)?\.so|/__init__\.[\w.-]+)")
_PLUGIN_LIST = re.compile(r"[^/]+\.(dist|egg)-info/entry_points\.txt")
_NOT_SEARCHED = frozenset({".git", "node_modules", "site-packages", "__pycache__"})
_MAX_COMPARED_BYTES = 1 * MIB


def find_tampering(workspace: Workspace, written: Collection[str]) -> list[str]:
    """The paths to put back as the case gave them. `written` is the check's own files. Raises TooLarge."""
    given = {*workspace.setup, *workspace.files}
    present = {name for name, entry in walk(workspace.folder, _NOT_SEARCHED) if not entry.is_dir(follow_symlinks=False)}
    # A check that brings only the code is there to run the agent's own tests.
    suites_tests = not written or any(_TEST.search(name) for name in written)
    roots = _import_roots(written, given)
    found = []
    for name in sorted((present | given).difference(written)):
        if _SETTINGS.search(name) or (suites_tests and _TEST.search(name)):
            tampered = name not in given or _has_changed(workspace, name)
        elif name.rpartition("/")[2] in _SHARED_SETTINGS:
            now, then = _read(workspace.folder, name), _original(workspace, name)
            tampered = _pytest_settings(name, now) != _pytest_settings(name, then)
        else:
            tampered = name not in given and any(_takes_over(name, root, written) for root in roots)
        if tampered:
            found.append(name)
    return found


def undo_tampering(workspace: Workspace, copy: Path, names: Collection[str]) -> None:
    for name in names:
        if name not in workspace.setup and name not in workspace.files:
            (copy / name).unlink(missing_ok=True)
    setup = {name: text for name, text in workspace.setup.items() if name in names}
    fill(copy, setup, {name: path for name, path in workspace.files.items() if name in names})


def write_afresh(folder: Path, files: dict[str, str]) -> None:
    """Write the files, and remove any `__pycache__` beside them, since Python would run a planted compiled copy."""
    fill(folder, files, {})
    for parent in {PurePosixPath(name).parent for name in files if name.endswith(".py")}:
        clear(folder, str(parent / "__pycache__"))


def _import_roots(written: Collection[str], given: Collection[str]) -> set[str]:
    """Where Python looks first for a module: the workspace, and a test's folder unless that is a package."""
    folders = {name[: name.rfind("/") + 1] for name in written if name.endswith(".py")}
    return {"", *(folder for folder in folders if f"{folder}__init__.py" not in {*written, *given})}


def _takes_over(name: str, root: str, written: Collection[str]) -> bool:
    """Whether Python would load this in place of the test runner, a part of it or a test, or as a plugin."""
    if not name.startswith(root):
        return False
    if module := _MODULE.fullmatch(name.removeprefix(root)):
        return module[1] in _RUNNERS_MODULES or f"{root}{module[1]}.py" in written
    return _PLUGIN_LIST.fullmatch(name.removeprefix(root)) is not None


def _pytest_settings(name: str, content: bytes | None) -> object:
    """Only the pytest section, since the agent may change the rest. An unreadable file equals no other."""
    if content is None or len(content) > _MAX_COMPARED_BYTES:
        return object()
    text = content.decode("utf-8-sig", errors="replace")
    if not name.endswith(".toml"):
        return [section[0].strip() for section in _PYTEST_SECTION.finditer("\n".join(text.splitlines()))]
    try:
        return tomllib.loads(text).get("tool", {}).get("pytest")
    except (ValueError, AttributeError, RecursionError):
        return text


def _has_changed(workspace: Workspace, name: str) -> bool:
    original = _original(workspace, name)
    return _read(workspace.folder, name, len(original)) != original


def _read(folder: Path, name: str, limit: int = _MAX_COMPARED_BYTES) -> bytes | None:
    """Reads up to one byte past the limit, so that a longer file can be told."""
    try:
        return read_file(folder / name, limit + 1)
    except FileNotFoundError:
        return b""
    except OSError:
        return None


def _original(workspace: Workspace, name: str) -> bytes:
    if name in workspace.setup:
        return workspace.setup[name].encode(errors="replace")
    return workspace.files[name].read_bytes() if name in workspace.files else b""
