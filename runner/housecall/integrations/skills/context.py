"""A skill's name, and the text of it that a model is shown."""

import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from housecall.integrations.foreign_files import as_name
from housecall.protocol.limits import KIB, describe_size
from housecall.protocol.suite.spec import Skill
from housecall.protocol.text import listed
from housecall.suites.document import SuiteError, TextFile, read_text
from housecall.system.files import contained

_FOLDERS = ("references", "reference", "examples")
_PROSE = (".md", ".markdown", ".txt")
# Schemas and sample programs fit, and a data set does not fill the model's context and the bill.
_ROOM_BESIDE_PROSE = 128 * KIB
# Not read as YAML: many a description holds a colon that a YAML parser would refuse.
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---", re.DOTALL | re.MULTILINE)
_NAME = re.compile(r"""^name[ \t]*:[ \t]*["']?(\w[^"'#\n]*)""", re.MULTILINE)


def prompt(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8").strip()


def shown_file(name: str, text: str) -> str:
    body = text.removesuffix("\n")
    return f'<file path="{name}">\n{body}\n</file>'


def name_of(skill_file: Path) -> str:
    """The name in its front matter, or else its folder's."""
    front = _FRONT_MATTER.match(read_text(skill_file).text)
    named = _NAME.search(front[1]) if front else None
    return as_name(named[1] if named else skill_file.parent.resolve().name) or "skill"


def read_skill(skill_file: Path) -> tuple[Skill, list[str]]:
    """The skill, and warnings. Raises SuiteError."""
    folder, name = skill_file.parent, name_of(skill_file)
    if problem := _outside(folder, skill_file):
        raise SuiteError(f"{problem}. Name the folder that it leads to.")
    main = read_text(skill_file)
    if not main.text.strip():
        raise SuiteError(f"{skill_file}: this file is empty. Write the skill's instructions in it.")
    shown, warnings, unseen, room = [main], [], [], _ROOM_BESIDE_PROSE
    for path in _companions(skill_file, main.text):
        if problem := _outside(folder, path):
            warnings.append(f"{problem}, so it is left out. Copy it into the skill.")
        elif path.suffix.lower() in _PROSE:
            shown.append(read_text(path, sum(file.size for file in shown)))
        elif other := _text_within(path, room):
            shown.append(other)
            room -= other.size
        else:
            unseen.append(path.relative_to(folder).as_posix())
    if unseen:
        cause = f"are not text, or do not fit in the {describe_size(_ROOM_BESIDE_PROSE)} for code and data"
        warnings.append(f"{skill_file}: a model is not shown the files that {cause}: {listed(unseen)}.")
    texts = "\n\n".join(shown_file(as_name(file.path.relative_to(folder).as_posix()), file.text) for file in shown)
    warnings += [warning for file in shown for warning in file.warnings]
    return Skill(name=name, context=prompt("context.txt").format(name=name, files=texts)), warnings


def _text_within(path: Path, room: int) -> TextFile | None:
    try:
        return read_text(path) if path.stat().st_size <= room else None
    except SuiteError:
        return None


def _companions(skill_file: Path, instructions: str) -> Iterator[Path]:
    """The text files beside SKILL.md that it mentions, and then every file in its references and examples."""
    folder = skill_file.parent
    named = (path for path in sorted(folder.glob("*")) if path != skill_file and path.name in instructions)
    beside = [path for path in named if path.suffix.lower() in _PROSE]
    for path in [*beside, *(path for name in _FOLDERS for path in sorted((folder / name).rglob("*")))]:
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_file() and not is_hidden:
            yield path


def _outside(folder: Path, path: Path) -> str | None:
    try:
        contained(folder, path.relative_to(folder).as_posix())
    except ValueError as error:
        return f"{path}: this {error}"
    return None
