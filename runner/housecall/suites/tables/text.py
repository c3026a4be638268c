"""A file's bytes as text, however an editor or a spreadsheet saved them."""

import codecs
import re

from housecall.suites.tables.table import TableError, quote, say

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
)
_UNMARKED = ((re.compile(rb"([^\0]\0){2}"), "utf-16-le"), (re.compile(rb"(\0[^\0]){2}"), "utf-16-be"))
_END_OF_FILE_MARK = "\x1a"
# Western text has an accented letter here and there. Cyrillic, Greek and East Asian text has them in runs.
_RUN = re.compile(rb"[\x80-\xff]{4,}")
_FOREIGN_WORD = re.compile(r"\w{0,20}[^\0-\x7f]\w{0,20}")


def decode(data: bytes, filename: str) -> tuple[str, tuple[str, ...]]:
    """The text, whose lines all end in a bare line feed, and a warning if its encoding had to be guessed."""
    marked = [name for marks, name in _MARKS if data.startswith(marks)]
    encoding = (marked or [name for start, name in _UNMARKED if start.match(data)] or ["utf-8"])[0]
    warnings: tuple[str, ...] = ()
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        text, warnings = _as_windows(data, filename, encoding, line)
    if "\0" in text:
        raise _nul(filename, text)
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.lstrip("\ufeff").removesuffix(_END_OF_FILE_MARK), warnings


def _as_windows(data: bytes, filename: str, failed: str, line: int) -> tuple[str, tuple[str, ...]]:
    """Only the Western code page is assumed: a few short cases are too little text to tell the others apart."""
    if failed.startswith("utf-8") and b"\0" in data:
        raise _nul(filename, data.decode(errors="replace"))
    if failed != "utf-8" or _mostly_utf8(data):
        name = failed.removesuffix("-sig").upper()
        raise TableError(say(filename, line, f"this line is not valid {name}. Retype it, or save the file as UTF-8."))
    text = data.decode("cp1252", "replace")
    in_runs = sum(len(run[0]) for run in _RUN.finditer(data))
    if "\ufffd" in text or in_runs * 3 > len(data) - len(text.encode("ascii", "ignore")):
        cause = "this file is not UTF-8 but in a regional encoding, and does not say which."
        raise TableError(say(filename, line, f'{cause} Save it as UTF-8; in Excel, as "CSV UTF-8" or .xlsx.'))
    word = quote(next(_FOREIGN_WORD.finditer(text))[0])
    note = f"this file is not UTF-8, so it was read as Windows-1252 (cp1252), which gives {word}."
    return text, (say(filename, line, f"{note} Save it as UTF-8 to be sure."),)


def _mostly_utf8(data: bytes) -> bool:
    """Reading a damaged UTF-8 file in a code page would garble the accented letters that are still whole."""
    text = data.decode("utf-8", "replace")
    damaged = text.count("\ufffd")
    return len(text) - len(text.encode("ascii", "ignore")) - damaged >= damaged


def _nul(filename: str, text: str) -> TableError:
    before = text[: text.index("\0")]
    if "\n" in before and "\ufffd" not in before and "".join(before.split()).isprintable():
        cause = "this line holds a NUL character, as some exports leave. Remove it."
        return TableError(say(filename, before.count("\n") + 1, cause))
    return TableError(say(filename, None, "this is not a text file. Save it as text, in UTF-8."))
