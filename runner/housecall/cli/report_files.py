"""A report's file: checked and cleared before the run, and then written whole or not at all."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from housecall.errors import UsageError
from housecall.saving import replacing

# How each of our reports starts. A test holds this to what they write.
_OURS = re.compile(
    rb'\s*\{\s*"session_id"|<\?xml[^>]*>\s*<testsuites name="Housecall"|<!-- housecall-report -->'
    rb"|<!doctype html>\s*<!-- housecall-report -->|\xef\xbb\xbfrun_id,suite,run,target,case_id,"
)


def same_file(first: Path, second: Path) -> bool:
    with suppress(OSError):
        return first.samefile(second)
    return _real(first) == _real(second)


def prepare(option: str, file: Path) -> None:
    """An earlier report must not be read as this run's, and no other file may be lost to a slip of the hand."""
    try:
        if not _writable(file):
            raise PermissionError
        if _is_stream(file) or not file.is_file():
            return
        with file.open("rb") as earlier:
            start = earlier.read(2**16)
        if _OURS.match(start):
            _real(file).unlink()
        elif start.strip():
            raise UsageError(
                f"{option}: {file} is not a Housecall report, and would be lost. Name another file, or remove it first."
            )
    except OSError:
        raise UsageError(f"{option}: cannot write {file}. Name a file in a folder that you may write to.") from None


async def write(file: Path, pieces: AsyncIterator[str]) -> None:
    if _is_stream(file):
        await _pour(pieces, file, "a")
        return
    file = _real(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as partial:
        await _pour(pieces, partial, "x")


async def _pour(pieces: AsyncIterator[str], file: Path, mode: str) -> None:
    with file.open(mode, encoding="utf-8", newline="") as opened:
        async for piece in pieces:
            opened.write(piece)


def _real(file: Path) -> Path:
    """A link stays, and its file is replaced."""
    return Path(os.path.realpath(file))


def _is_stream(file: Path) -> bool:
    """A pipe or a device, which cannot be replaced. /dev/stdout is one even where the shell sends it to a file."""
    return file.exists() and (not file.is_file() or file.parent in (Path("/dev"), Path("/dev/fd")))


def _writable(file: Path) -> bool:
    if file.is_dir() or (file.exists() and not os.access(file, os.W_OK)):
        return False
    folder = next(parent for parent in _real(file).parents if parent.exists())
    return _is_stream(file) or (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK))
