"""The sheets of an xlsx workbook and the rows of each. A part is opened only if it fits in memory."""

import io
import warnings
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import IO, Any, NamedTuple, cast
from xml.parsers import expat
from xml.parsers.expat import ExpatError

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.styles.stylesheet import Stylesheet
from openpyxl.utils import coordinate_to_tuple, range_boundaries
from openpyxl.utils.datetime import from_excel, from_ISO8601
from openpyxl.xml.constants import ARC_STYLE, SHEET_MAIN_NS
from openpyxl.xml.functions import fromstring, iterparse

from housecall.protocol.limits import KIB, MAX_SUITE_BYTES, MIB, describe_size
from housecall.protocol.text import quote
from housecall.tables.cells import formatted, plain_text, shown
from housecall.tables.table import (
    MAX_CELLS,
    Grid,
    Row,
    TableError,
    TableWarnings,
    UnusableCell,
    check_size,
    check_text,
    letter,
    say,
)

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


# The library has no error of its own for a damaged file.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, ExpatError, SyntaxError, EOFError, OSError, RuntimeError),
    *(LookupError, ValueError, TypeError, AttributeError, ArithmeticError),
)
_ROW, _COLUMN, _MERGED, _FORMULA, _VALUE, _INLINE_TEXT = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "col", "mergeCells", "f", "v", "is")
)
_TRUE = ("1", "true")
# openpyxl warns of what it would lose in saving. The filter is global, since a temporary one is not thread-safe.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


class Sheet(NamedTuple):
    name: str
    hidden: bool
    part: str


class _SharedParts(NamedTuple):
    """What the cells of all sheets refer to. `formats` has the number format of each style, by its index."""

    texts: list[str]
    formats: dict[int, str]
    date_styles: Container[int]
    duration_styles: Container[int]
    epoch: datetime


class Workbook:
    """openpyxl reads the list of sheets, the styles and the shared texts. The rows are streamed here.

    Its `load_workbook` reports merged cells, hidden rows and unsaved formulas only with every sheet in memory.
    """

    def __init__(self, data: bytes, filename: str) -> None:
        self._filename = filename
        self._shared: _SharedParts | None = None
        self._characters = 0
        with self._reading():
            self._archive = Archive(data, filename)
            self._reader: Any = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            self._reader.archive = self._archive
            self._reader.read_manifest()
            self._reader.read_workbook()
            self.sheets = [
                Sheet(sheet.name, sheet.state != "visible", link.target)
                for sheet, link in self._reader.parser.find_sheets()
                if link.Type.endswith("/worksheet")
            ]
            if len({sheet.part for sheet in self.sheets}) < len(self.sheets):
                raise ValueError("one part would be read many times, and counted once")
        if not self.sheets:
            advice = 'Save it as "Excel Workbook" (not "Strict Open XML"), or save the cases as CSV.'
            raise TableError(say(filename, None, f"this workbook has no sheet of cells that can be read. {advice}"))

    def grid(self, sheet: Sheet, most_rows: int | None = None) -> Grid:
        with self._reading():
            shared = self._shared = self._shared or self._read_shared_parts()
            self._archive.record = "row"
            with self._archive.open(sheet.part) as stream:
                reading = _SheetReader(Grid(self._filename, [], TableWarnings(self._filename), sheet.name), shared)
                # When only the top rows of each sheet are read, all sheets share one limit on their text.
                reading.characters = self._characters if most_rows else 0
                grid = reading.read(iterparse(stream), most_rows)
                self._characters = reading.characters
                return grid

    def _read_shared_parts(self) -> _SharedParts:
        self._archive.record = None
        styles: Any = Stylesheet()
        if ARC_STYLE in self._archive.namelist():
            tree: Any = fromstring(self._archive.read(ARC_STYLE))
            styles = Stylesheet.from_tree(tree)
        known = BUILTIN_FORMATS | dict(enumerate(styles.number_formats, BUILTIN_FORMATS_MAX_SIZE))
        formats = {index: known.get(style.numFmtId, "?") for index, style in enumerate(styles.cell_styles)}
        self._archive.record = "si"
        self._reader.read_strings()
        # Cleaned once, so that the cells which show one text hold no copies of it.
        texts = self._reader.shared_strings = list(map(plain_text, self._reader.shared_strings))
        return _SharedParts(texts, formats, styles.date_formats, styles.timedelta_formats, self._reader.wb.epoch)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE:
            cause = "this workbook is damaged. Open it in a spreadsheet and save it again, as .xlsx or CSV."
            raise TableError(say(self._filename, None, cause)) from None


class _SheetReader:
    """One pass over one sheet."""

    def __init__(self, grid: Grid, shared: _SharedParts) -> None:
        self._grid = grid
        self._shared = shared
        self._row_number = 0
        self._hidden_columns: list[range] = []
        self._width = 0
        self.characters = 0

    def read(self, elements: Iterator[tuple[str, Any]], most_rows: int | None) -> Grid:
        for _, element in elements:
            if element.tag == _ROW:
                self._row(element)
                element.clear()
                if len(self._grid.rows) == most_rows:
                    break
            elif element.tag == _COLUMN and element.get("hidden") in _TRUE:
                self._hidden_columns.append(range(int(element.get("min")) - 1, int(element.get("max"))))
            elif element.tag == _MERGED:
                self._merge([merged.get("ref") for merged in element])
        for hidden in self._hidden_columns:
            if hidden.start < self._width:
                self._grid.notes.add("column", None, f"column {letter(hidden.start)} is hidden, and is read too.")
        return self._grid

    def _row(self, element: Any) -> None:
        number = self._row_number = int(float(element.get("r", self._row_number + 1)))
        texts, column = {}, -1
        for cell in element:
            column = coordinate_to_tuple(name)[1] - 1 if (name := cell.get("r")) else column + 1
            if (text := self._text(number, column, cell)).strip():
                texts[column] = text
        if not texts:
            return
        self._width = max(self._width, max(texts) + 1)
        check_size(self._grid.filename, number, len(self._grid.rows) + 1, self._width)
        self._grid.rows.append(Row(number, [texts.get(column, "") for column in range(max(texts) + 1)]))
        if element.get("hidden") in _TRUE:
            note = "this row is hidden or filtered out, and is read too. Delete it if it is not a case."
            self._grid.notes.add("row", number, note)

    def _value(self, cell: Any, style: int) -> tuple[Any, bool]:
        """The cell's saved value, and whether that is an error such as #REF!."""
        kind, shared = cell.get("t", "n"), self._shared
        if kind == "inlineStr":
            inline = cell.find(_INLINE_TEXT)
            return None if inline is None else cast(Text, Text.from_tree(inline)).content, False
        if not (saved := cell.findtext(_VALUE)):
            return None, False
        match kind:
            case "s":
                return shared.texts[int(saved)], False
            case "b":
                return bool(int(saved)), False
            case "d":
                return from_ISO8601(saved), False
            case "n":
                number = float(saved) if "." in saved or "e" in saved.lower() else int(saved)
                if style not in shared.date_styles:
                    return number, False
                try:
                    return from_excel(number, shared.epoch, timedelta=style in shared.duration_styles), False
                except (OverflowError, ValueError):
                    return "#VALUE!", True
        return saved, kind == "e"

    def _text(self, number: int, column: int, cell: Any) -> str:
        style = int(cell.get("s") or 0)
        value, is_error = self._value(cell, style)
        if value is None:
            formula = cell.find(_FORMULA)
            # A formula whose value is empty text has a type that says so.
            if formula is None or (cell.get("t") == "str" and cell.find(_VALUE) is not None):
                return ""
            cause = "is a formula without a saved value. Open the workbook in a spreadsheet, and save it."
            return self._gap(number, column, f"={formula.text or ''}", cause)
        if isinstance(value, str):
            # A workbook stores a text once, however many cells show it.
            self.characters += len(value)
            check_text(self._grid.filename, number, self.characters)
        if is_error:
            return self._gap(number, column, value, f"holds the error {quote(value)}. Correct it, or clear it.")
        number_format = self._shared.formats.get(style, "General")
        text, warning = shown(value, number_format)
        if warning:
            self._grid.notes.add(
                (warning, column), number, f"cell {letter(column)}{number} {warning.format(quote(text))}"
            )
            if (seen := formatted(value, number_format)) and seen != text:
                self._grid.as_in_cells.setdefault(number, {})[column] = seen
        return text

    def _gap(self, number: int, column: int, text: str, cause: str) -> str:
        cause = f"cell {letter(column)}{number} {cause}"
        self._grid.gaps.append(UnusableCell(number, column, cause))
        self._grid.notes.add(("gap", text[:1], column), number, cause)
        return text

    def _merge(self, references: list[str]) -> None:
        """A cell that is merged down belongs to each row beside it. One that is merged across stays in its column."""
        rows, steps = self._grid.rows, 0
        numbers = [row.number for row in rows]
        for reference in references:
            left, top, right, bottom = (edge or 0 for edge in range_boundaries(reference))
            start, end, column = bisect_left(numbers, top), bisect_right(numbers, bottom), left - 1
            if start >= end or numbers[start] != top or not (text := "".join(rows[start].cells[column:left])):
                continue
            if (steps := steps + end - start) > MAX_CELLS:
                raise ValueError("merged cells overlap")
            for row in rows[start + 1 : end]:
                row.cells.extend([""] * (left - len(row.cells)))
                if not row.cells[column] and (seen := self._grid.as_in_cells.get(top, {}).get(column)):
                    self._grid.as_in_cells.setdefault(row.number, {})[column] = seen
                row.cells[column] = row.cells[column] or text
            if end - start > 1:
                self._grid.notes.add("down", top, f"cells {reference} are merged, so each row has {quote(text)}.")
            if right > left:
                self._grid.merged_across[top, column] = right - 1
            if right > left and any(rows[start].cells[:column] + rows[start].cells[left:]):
                note = f"cells {reference} are merged, and {quote(text)} is read in column {letter(column)} alone."
                self._grid.notes.add("across", top, note)
