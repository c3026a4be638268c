"""Say what a file seems to be from its first bytes, whatever its name says."""

import io
import re
import zipfile

WORKBOOK = "an Excel workbook"
_RICH_TEXT, _WEB_PAGE, _XML = "a Rich Text document", "a web page, such as a sign-in page or an export", "an XML file"
# These hold no cases, but they are text.
MARKUP = (_RICH_TEXT, _WEB_PAGE, _XML)
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_STARTS = (
    (rb"%PDF-", "a PDF"),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "an image"),
    (rb"\x1f\x8b", "a gzip archive"),
    (rb"PAR1\x15", "a Parquet file"),
    (rb"SQLite format 3\0", "an SQLite database"),
    (rb"\{\\rtf", _RICH_TEXT),
    (rb"version https://git-lfs", "a Git LFS pointer to a file that was not fetched (git lfs pull fetches it)"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|table)[\s>]", _WEB_PAGE),
    (rb"(\xef\xbb\xbf)?\s*<\?xml\s", _XML),
)
_PARTS = (
    ("xl/workbook.bin", "a binary Excel workbook (.xlsb)"),
    ("xl/", WORKBOOK),
    ("word/", "a Word document"),
    ("ppt/", "a PowerPoint presentation"),
    ("content.xml", "an OpenDocument file (.ods)"),
    ("Index/", "an Apple Numbers or Pages file"),
)
# Opening an archive makes an object of each entry, so they are counted first.
_MAX_ENTRIES = 20_000


def seems_to_be(data: bytes) -> str | None:
    """Words that follow "this seems to be", or None for what may be plain text."""
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _archive(data)
    if data.startswith(_OLD_OFFICE):
        locked = "EncryptedPackage".encode("utf-16-le") in data
        return "a workbook that is locked with a password" if locked else "an old Office file, such as .xls"
    return next((kind for start, kind in _STARTS if re.match(start, data[:1024])), None)


def _archive(data: bytes) -> str:
    if data.count(b"PK\x01\x02") > _MAX_ENTRIES:
        return f"a zip archive, past the limit of {_MAX_ENTRIES:,} parts"
    try:
        names = zipfile.ZipFile(io.BytesIO(data)).namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return "a workbook or zip archive that is damaged or cut short"
    return next((kind for part, kind in _PARTS if any(name.startswith(part) for name in names)), "a zip archive")
