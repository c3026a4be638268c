"""Read a shell command for the words and the files that it names, without running it."""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})|^~(?=/)", re.ASCII)


def words_of(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return command.split()


def expand(word: str, env: Mapping[str, str]) -> str:
    """Fill in `~` and the variables that `env` has, and leave the others."""
    return _VARIABLE.sub(lambda found: env.get(found[1] or found[2] or "HOME", found[0]), word)


def named_files(command: str, env: Mapping[str, str], suite_dir: Path) -> list[Path]:
    """The files that the command names by absolute paths, and such folders if they are inside the suite's."""
    named = []
    for before, word in pairwise(["", *words_of(command)]):
        path = Path(expand(word.rpartition("=")[2], env))
        if not path.is_absolute() or before.endswith(">"):
            continue
        with suppress(OSError, ValueError, RuntimeError):  # a word need not be fit for a file's name
            real = path.resolve()
            if real.is_file() and real.parts[1] not in ("proc", "dev"):
                named.append(path)
            elif real.is_dir() and suite_dir.resolve() in real.parents:
                named.append(Path(os.path.normpath(path)))
    return named
