"""Read one of a suite's files, within the limit on their size."""

import difflib
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from housecall.protocol.limits import MAX_SUITE_BYTES, describe_size
from housecall.suites.problems import SuiteError
from housecall.suites.tables.kinds import MARKUP, seems_to_be
from housecall.suites.tables.table import TableError
from housecall.suites.tables.text import encoding_warnings, text_of


@dataclass(frozen=True)
class TextFile:
    """Every line of `text` ends in a bare line feed. `size` is in bytes on disk."""

    path: Path
    text: str
    size: int
    warnings: tuple[str, ...] = ()


def read_text(path: Path, already_read: int = 0, *, as_data: bool = False, encoding: str | None = None) -> TextFile:
    """`already_read` is the size of the suite's other files, which share one limit. Data is YAML or JSON."""
    raw = read_bytes(path, already_read)
    if (kind := seems_to_be(raw)) and (as_data or kind not in MARKUP):
        wanted = "YAML or JSON" if as_data else "text"
        raise SuiteError(f"{path}: this seems to be {kind}, not {wanted}. Check the file, and its name's ending.")
    try:
        decoded = text_of(raw, str(path), encoding)
    except TableError as error:
        raise SuiteError(str(error)) from None
    return TextFile(path, decoded.text, len(raw), encoding_warnings(decoded, str(path), guessed=not encoding))


def read_bytes(path: Path, already_read: int = 0) -> bytes:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise SuiteError(f"{path}: this is a folder. Name a file in it.")
        if not stat.S_ISREG(status.st_mode):
            raise SuiteError(f"{path}: this is a pipe or a device. Save the text in a file, and name that.")
        if status.st_size > MAX_SUITE_BYTES - already_read:
            limit = describe_size(MAX_SUITE_BYTES)
            raise SuiteError(f"{path}: this takes the suite's files past the limit of {limit}. Split the suite.")
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise SuiteError(f"{path}: there is no such file. {_what_was_meant(path)}") from None
    except OSError as error:
        raise SuiteError(f"{path}: cannot be read: {error.strerror}. Check its name and permissions.") from None


def _what_was_meant(path: Path) -> str:
    with suppress(OSError, ValueError):
        names = [file.name for file in path.parent.iterdir() if file.name != path.name]
        for name in difflib.get_close_matches(path.name, names, n=1, cutoff=0.85):
            return f'Did you mean "{name}"?'
    return "Check the name and the folder."
