"""A workbook's zip archive, which opens a part only after checking that it fits in memory."""

import io
import zipfile
from typing import IO, Any
from xml.parsers import expat

from housecall.protocol.limits import KIB, MAX_SUITE_BYTES, MIB, describe_size
from housecall.tables.table import MAX_CELLS, TableError, say

# Rows and shared texts are parsed one at a time and freed. All else in a part is held at once.
_NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_MAX_RECORDS = 1_100_000  # a sheet has 1,048,576 rows, and all may be formatted
_MAX_IN_RECORD = 100_000
_MAX_HELD = 300_000
_MAX_IN_ALL = 3 * MAX_CELLS
_MAX_RECORD_BYTES = 32 * MIB
# Sheets pack to between a fifth and a fiftieth. A part that is small when unpacked may pack as it likes.
_MAX_RATIO = 200
_SMALL_PART = 8 * MIB


class Archive(zipfile.ZipFile):
    """Parts that nobody opens, such as pictures, count against no limit."""

    def __init__(self, data: bytes, filename: str) -> None:
        super().__init__(io.BytesIO(data))
        self._name = filename
        self._packed = len(data)
        # The element that the next reader frees after reading each: "row", "si", or None if it keeps them all.
        self.record: str | None = None
        self._checked: set[tuple[str, str | None]] = set()
        self._bytes = 0
        self._elements = 0

    def open(self, name: str | zipfile.ZipInfo, *args: Any, **options: Any) -> IO[bytes]:
        part = self.getinfo(name) if isinstance(name, str) else name
        if (part.filename, self.record) not in self._checked:
            self._check(part)
            self._checked.add((part.filename, self.record))
        return super().open(part, *args, **options)

    def _check(self, part: zipfile.ZipInfo) -> None:
        # The library stops at the size that a part declares, so that size cannot be too low.
        self._bytes += part.file_size
        if self._bytes > MAX_SUITE_BYTES:
            raise self._refuse(f"unpacks past the limit of {describe_size(MAX_SUITE_BYTES)}")
        if self._bytes > max(_SMALL_PART, _MAX_RATIO * self._packed):
            raise self._refuse(f"unpacks past the limit of {_MAX_RATIO} times its size")
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise self._refuse("is packed in a way that no spreadsheet uses")
        counter = _ElementCounter(self.record)
        with super().open(part) as stream:
            while chunk := stream.read(256 * KIB):
                if cause := counter.feed(chunk):
                    raise self._refuse(cause)
                if self._elements + counter.elements > _MAX_IN_ALL:
                    raise self._refuse(f"is past the limit of {MAX_CELLS:,} cells")
        self._elements += counter.elements

    def _refuse(self, cause: str) -> TableError:
        advice = "Copy the cases into a new workbook, or save their sheet as CSV."
        return TableError(say(self._name, None, f"this workbook {cause}. {advice}"))


class _Doctype(Exception):
    """The part has a DOCTYPE. Entities are declared there, and a few can expand to gigabytes."""


class _ElementCounter:
    """Counts what a parser that builds a tree would have to hold, and builds nothing."""

    def __init__(self, record: str | None) -> None:
        self.elements = 0
        self._records = self._held = self._in_record = self._open_records = self._record_bytes = 0
        self._record = f"{_NAMESPACE} {record}" if record else None
        self._parser = expat.ParserCreate(namespace_separator=" ")
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.StartDoctypeDeclHandler = self._doctype

    def feed(self, chunk: bytes) -> str | None:
        """Which limit the part is past so far, in words, or None."""
        self._record_bytes += len(chunk)
        try:
            self._parser.Parse(chunk)
        except _Doctype:
            return "declares XML entities, which no spreadsheet does"
        if self._record_bytes > _MAX_RECORD_BYTES:
            return f"has a row or a text past the limit of {describe_size(_MAX_RECORD_BYTES)}"
        if self._in_record > _MAX_IN_RECORD or self._held > _MAX_HELD or self._records > _MAX_RECORDS:
            return "is past the limit on the number of its rows, cells, links or styles"
        return None

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self.elements += 1
        if name == self._record:
            self._records += 1
            self._open_records += 1
        elif self._open_records:
            self._in_record += 1 + len(attributes) // 4
        else:
            self._held += 1 + len(attributes) // 4

    def _end(self, name: str) -> None:
        if name == self._record:
            self._open_records -= 1
            if not self._open_records:
                self._in_record = self._record_bytes = 0

    def _doctype(self, *_: object) -> None:
        raise _Doctype
