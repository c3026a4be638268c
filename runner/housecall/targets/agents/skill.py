"""Install a skill for an agent, without the answers that lie in its folder."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

_NOT_THE_SKILLS = re.compile(r"\.git|\.venv|\.env(\.(?!(example|sample|template)$).*)?")
_EVAL_FOLDERS = ("evals", "evaluations")


def install_skill(skill: Path, into: Path) -> None:
    installed = into / skill.resolve().name
    for file in files_of_skill(skill):
        copy = installed / file.relative_to(skill)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)


def files_of_skill(skill: Path) -> Iterator[Path]:
    """Without its evals, which hold the answers, and without links that lead to them or out of the skill."""
    root = skill.resolve()
    evals = [Path(os.path.realpath(root / name)) for name in _EVAL_FOLDERS]

    def within(folder: Path, above: list[Path]) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            real = Path(os.path.realpath(path))
            holds_answers = real.name == "evals.json" or any(map(real.is_relative_to, evals))
            foreign = _NOT_THE_SKILLS.fullmatch(path.name) or _NOT_THE_SKILLS.fullmatch(real.name)
            if holds_answers or foreign or not real.is_relative_to(root) or real in above:
                continue
            if real.is_dir():
                yield from within(path, [*above, real])
            elif real.is_file():
                yield path

    return within(skill, [root])
