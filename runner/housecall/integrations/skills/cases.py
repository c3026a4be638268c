"""Turn an eval into a case. An agent gets the eval's files; a model is shown their text, and answers with a plan."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from housecall.integrations.skills.context import shown_file
from housecall.integrations.skills.evals import Eval
from housecall.integrations.skills.finding import above
from housecall.protocol.checks.judged.criteria import CriteriaCheck
from housecall.protocol.limits import MIB, describe_size
from housecall.protocol.suite.cases import Case
from housecall.protocol.text import quote
from housecall.suites.document import SuiteError, read_text
from housecall.suites.validation import validate
from housecall.system.files import contained

_PASS_SHARE = 0.8
_LARGEST_SHOWN = 1 * MIB
_AS_EXPECTED = "Does what the reference answer describes, with nothing essential left out"


class _File(NamedTuple):
    name: str
    path: Path


def make_case(each: Eval, skill: Path, *, plans: bool, warnings: list[str]) -> Case:
    """`skill` is the skill's real folder. Raises SuiteError."""
    check = CriteriaCheck(criteria=each.criteria or [_AS_EXPECTED], threshold=_PASS_SHARE, credit_plan=plans)
    case: dict[str, Any] = {"id": each.id, "input": each.prompt, "checks": [check]}
    case |= {"expected": each.expected or None, "metadata": {"name": each.title} if each.title else None}
    files = list(dict.fromkeys(_files(each, skill)))
    if plans:
        case["input"] = "\n\n".join([each.prompt, *(_shown(file, each, warnings) for file in files)])
    elif files:
        case["files"] = [_case_file(file, each, skill) for file in files if file.path.is_relative_to(skill)]
        case["setup"] = {file.name: read_text(file.path).text for file in files if not file.path.is_relative_to(skill)}
    return validate(Case, case, lambda where, message: each.say(message))


def _files(each: Eval, skill: Path) -> Iterator[_File]:
    """A path is looked for in the skill's folder, then beside the eval file, then above that."""
    beside = each.document.file.path.parent
    for index, name in enumerate(each.files):
        try:
            root = next((root for root in (skill, beside, above(beside)) if contained(root, name).exists()), None)
            if root is None:
                raise ValueError(f"is not in {skill}")
            path = contained(root, name)
            inside = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else []
            if not inside and not path.is_file():
                raise ValueError("holds no file")
            names = [f"{name}/{file.relative_to(path).as_posix()}" for file in inside] or [name]
            yield from (_File(inner, contained(root, inner)) for inner in names)
        except (ValueError, OSError) as error:
            cause = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else error
            message = f"the file {quote(name)} {cause}. Give a file's path in the skill's folder."
            raise SuiteError(each.say(message, "files", index)) from None


def _shown(file: _File, each: Eval, warnings: list[str]) -> str:
    cause = "cannot be read as text"
    if file.path.stat().st_size > _LARGEST_SHOWN:
        cause = f"is larger than {describe_size(_LARGEST_SHOWN)}"
    else:
        try:
            read = read_text(file.path)
        except SuiteError:
            pass
        else:
            warnings += read.warnings
            return shown_file(file.name, read.text)
    note = f"{quote(file.name)} {cause}, so a model is only told its name. An agent: target gets the file itself."
    warnings.append(each.say(note, "files"))
    return shown_file(file.name, f"(This file {cause}, and is not shown.)")


def _case_file(file: _File, each: Eval, skill: Path) -> dict[str, Any]:
    try:
        with file.path.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256").hexdigest()
            size = opened.tell()
    except OSError as error:
        raise SuiteError(each.say(f"{file.path} cannot be read: {error.strerror}. Check it.", "files")) from None
    return {"path": file.path.relative_to(skill).as_posix(), "name": file.name, "sha256": digest, "size": size}
