"""A file's bytes as text, however an editor saved them."""

import codecs
import re
import stat
from dataclasses import dataclass
from pathlib import Path

from housecall.protocol.limits import MAX_SUITE_BYTES, describe_size
from housecall.suites.problems import SuiteError, at

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
)
_UNMARKED = ((re.compile(rb"([^\0]\0){2}"), "utf-16-le"), (re.compile(rb"(\0[^\0]){2}"), "utf-16-be"))
_END_OF_FILE_MARK = "\x1a"


@dataclass(frozen=True)
class TextFile:
    """Every line of `text` ends in a bare line feed. `size` is in bytes on disk."""

    path: Path
    text: str
    size: int
    warnings: tuple[str, ...] = ()


def read_text(path: Path, already_read: int = 0) -> TextFile:
    """`already_read` is the size of the suite's other files, which share one limit."""
    raw = _read_bytes(path, MAX_SUITE_BYTES - already_read)
    text, warnings = _decode(path, raw)
    if "\0" in text:
        raise _not_text(path)
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return TextFile(path, text.lstrip("\ufeff").removesuffix(_END_OF_FILE_MARK), len(raw), warnings)


def _read_bytes(path: Path, allowed: int) -> bytes:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise SuiteError(f"{path}: this is a folder. Name a file in it.")
        if not stat.S_ISREG(status.st_mode):
            raise SuiteError(f"{path}: this is a pipe or a device. Save the text in a file, and name that.")
        if status.st_size > allowed:
            limit = describe_size(MAX_SUITE_BYTES)
            raise SuiteError(f"{path}: this takes the suite's files past the limit of {limit}. Split the suite.")
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise SuiteError(f"{path}: there is no such file. Check the name and the folder.") from None
    except OSError as error:
        raise SuiteError(f"{path}: cannot be read: {error.strerror}. Check its name and permissions.") from None


def _decode(path: Path, raw: bytes) -> tuple[str, tuple[str, ...]]:
    marked = [name for marks, name in _MARKS if raw.startswith(marks)]
    encoding = (marked or [name for start, name in _UNMARKED if start.match(raw)] or ["utf-8"])[0]
    try:
        return raw.decode(encoding), ()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
    if encoding.startswith("utf-8") and b"\0" in raw:
        raise _not_text(path)
    if encoding == "utf-8" and not _mostly_utf8(raw):
        try:
            note = "this file is not UTF-8, so it was read as Windows-1252 (cp1252). Save it as UTF-8 to be sure."
            return raw.decode("cp1252"), (at(path, line, note),)
        except UnicodeDecodeError:
            pass
    name = encoding.removesuffix("-sig").upper()
    raise SuiteError(at(path, line, f"this line is not valid {name}. Retype it, or save the file as UTF-8."))


def _mostly_utf8(raw: bytes) -> bool:
    """Reading a damaged UTF-8 file as cp1252 would garble the accented letters that are still whole."""
    text = raw.decode("utf-8", "replace")
    damaged = text.count("\ufffd")
    return len(text) - len(text.encode("ascii", "ignore")) - damaged >= damaged


def _not_text(path: Path) -> SuiteError:
    return SuiteError(f"{path}: this is not a text file. Save it as YAML or JSON, in UTF-8.")
