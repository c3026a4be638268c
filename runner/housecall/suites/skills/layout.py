"""Where skills and their eval files lie, and how to tell them from other files."""

import os
from collections.abc import Iterator
from pathlib import Path

from housecall.suites.problems import SuiteError
from housecall.suites.read import read_document

# A folder with a file for each eval, and a folder with one file of all.
EVALUATIONS, EVALS, EVALS_FILE = "evaluations", "evals", "evals.json"
SKILL_FILES = ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD")

# Deep enough for plugins/NAME/skills/GROUP/NAME/evals, and shallow enough that a wrong folder is soon searched.
_MAX_DEPTH = 6
_NOT_SEARCHED = frozenset({".git", ".venv", ".cache", "venv", "node_modules", "__pycache__", "__MACOSX"})
_LARGEST_SNIFFED = 4 * 2**20


def is_skill_input(path: Path) -> bool:
    """Whether this is a skill, a folder that holds skills or their evals, or an eval file, malformed or not."""
    if os.path.isdir(path):  # noqa: PTH112 (pathlib raises for a name that is too long)
        return any(skill_file(folder) or eval_files_in(folder) for folder in folders_under(path))
    if path.suffix.lower() != ".json":
        return path.name in SKILL_FILES
    lies_with_evals = path.name == EVALS_FILE or path.absolute().parent.name == EVALUATIONS
    try:
        written = read_document(path).value if path.stat().st_size <= _LARGEST_SNIFFED else None
    except (SuiteError, OSError, ValueError):
        written = None
    if isinstance(written, list):
        return is_trigger_list(written) or path.absolute().parts[-2:] == (EVALS, EVALS_FILE)
    if isinstance(written, dict) and written.keys() & {"cases", "behavior"}:
        return False
    return lies_with_evals or (isinstance(written, dict) and bool(written.keys() & {"evals", "query"}))


def is_trigger_list(written: object) -> bool:
    return isinstance(written, list) and any(isinstance(item, dict) and "should_trigger" in item for item in written)


def skill_file(folder: Path) -> Path | None:
    files = (folder / name for name in SKILL_FILES)
    return next(filter(os.path.isfile, files), None)


def folders_under(root: Path) -> Iterator[Path]:
    """The root first. An eval's own files are not searched, since they may be a sample skill."""
    for place, inner, _ in os.walk(root):
        folder = Path(place)
        holds_evals = folder.name in (EVALS, EVALUATIONS) and skill_file(folder.parent)
        ends = holds_evals or len(folder.relative_to(root).parts) == _MAX_DEPTH
        inner[:] = [] if ends else sorted(set(inner) - _NOT_SEARCHED)
        yield folder


def eval_files_in(folder: Path) -> list[Path]:
    name = folder.name if folder.name not in ("", "..") else folder.resolve().name
    patterns = {EVALUATIONS: "[!.]*.[jJ][sS][oO][nN]", EVALS: EVALS_FILE}
    return sorted(folder.glob(patterns[name])) if name in patterns else []


def above(path: Path) -> Path:
    """The parent, also of `.`, and still relative, so that messages name files as the user did."""
    return Path(os.path.normpath(path / ".."))
