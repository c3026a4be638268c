"""The sheets of an xlsx workbook, and the rows of each."""

import io
import warnings
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from xml.parsers.expat import ExpatError

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import range_boundaries
from openpyxl.worksheet._reader import COL_TAG, FORMULA_TAG, MERGE_TAG, ROW_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.functions import iterparse

from housecall.tables.archive import Archive
from housecall.tables.cells import formatted, plain_text, shown
from housecall.tables.table import (
    MAX_CELLS,
    Gap,
    Grid,
    Notes,
    Row,
    TableError,
    check_size,
    check_text,
    letter,
    quote,
    say,
)

# The library has no error of its own for a damaged file.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, ExpatError, SyntaxError, EOFError, OSError, RuntimeError),
    *(LookupError, ValueError, TypeError, AttributeError, ArithmeticError),
)
_TRUE = ("1", "true")
# It remarks on styles and names that it would lose in saving. For the process, as a narrower filter is not thread-safe.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


class Sheet(NamedTuple):
    name: str
    hidden: bool
    part: str


class Workbook:
    """Uses the library's steps one by one: its own loader tells of no merged cell, hidden row or unsaved formula
    unless it holds every cell of every sheet in memory."""

    def __init__(self, data: bytes, filename: str) -> None:
        self._filename = filename
        self._formats: list[str] | None = None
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
            formats, book = self._formats or self._read_shared_parts(), self._reader.wb
            self._archive.record = "row"
            with self._archive.open(sheet.part) as stream:
                parser = WorkSheetParser(
                    stream, self._reader.shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats
                )
                reading = _Reading(Grid(self._filename, [], Notes(self._filename), sheet.name), parser, formats)
                # Looking at the top of each of many sheets has one limit for them all.
                reading.characters = self._characters if most_rows else 0
                grid = reading.read(iterparse(stream), most_rows)
                self._characters = reading.characters
                return grid

    def _read_shared_parts(self) -> list[str]:
        book = self._reader.wb
        self._archive.record = None
        apply_stylesheet(self._archive, book)
        self._archive.record = "si"
        self._reader.read_strings()
        # Here, so that the cells which show one text hold no copies of it.
        self._reader.shared_strings = list(map(plain_text, self._reader.shared_strings))
        known = BUILTIN_FORMATS | dict(enumerate(book._number_formats, BUILTIN_FORMATS_MAX_SIZE))
        self._formats = [known.get(style.numFmtId, "?") for style in book._cell_styles]
        return self._formats

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE:
            cause = "this workbook is damaged. Open it in a spreadsheet and save it again, as .xlsx or CSV."
            raise TableError(say(self._filename, None, cause)) from None


class _Reading:
    """One pass over one sheet."""

    def __init__(self, grid: Grid, parser: Any, formats: list[str]) -> None:
        self._grid = grid
        self._parser = parser
        self._formats = dict(enumerate(formats))
        self._hidden_columns: list[range] = []
        self._width = 0
        self.characters = 0

    def read(self, elements: Iterator[tuple[str, Any]], most_rows: int | None) -> Grid:
        for _, element in elements:
            if element.tag == ROW_TAG:
                self._row(element)
                element.clear()
                if len(self._grid.rows) == most_rows:
                    break
            elif element.tag == COL_TAG and element.get("hidden") in _TRUE:
                self._hidden_columns.append(range(int(element.get("min")) - 1, int(element.get("max"))))
            elif element.tag == MERGE_TAG:
                self._merge([merged.get("ref") for merged in element])
        for hidden in self._hidden_columns:
            if hidden.start < self._width:
                self._grid.notes.add("column", None, f"column {letter(hidden.start)} is hidden, and is read too.")
        return self._grid

    def _row(self, element: Any) -> None:
        number, parsed = self._parser.parse_row(element)
        self._parser.row_dimensions.clear()
        texts = {
            cell["column"] - 1: text
            for cell, source in zip(parsed, element, strict=True)
            if (text := self._text(number, cell, source)).strip()
        }
        if not texts:
            return
        self._width = max(self._width, max(texts) + 1)
        check_size(self._grid.filename, number, len(self._grid.rows) + 1, self._width)
        self._grid.rows.append(Row(number, [texts.get(column, "") for column in range(max(texts) + 1)]))
        if element.get("hidden") in _TRUE:
            note = "this row is hidden or filtered out, and is read too. Delete it if it is not a case."
            self._grid.notes.add("row", number, note)

    def _text(self, number: int, cell: dict[str, Any], source: Any) -> str:
        column, value = cell["column"] - 1, cell["value"]
        if value is None:
            formula = source.find(FORMULA_TAG)
            # A formula whose value is empty text has a type that says so.
            if formula is None or (source.get("t") == "str" and source.find(VALUE_TAG) is not None):
                return ""
            cause = "is a formula without a saved value. Open the workbook in a spreadsheet, and save it."
            return self._gap(number, column, f"={formula.text or ''}", cause)
        if isinstance(value, str):
            # A workbook stores a text once, however many cells show it.
            self.characters += len(value)
            check_text(self._grid.filename, number, self.characters)
        if cell["data_type"] == "e":
            return self._gap(number, column, value, f"holds the error {quote(value)}. Correct it, or clear it.")
        number_format = self._formats.get(cell["style_id"], "General")
        text, doubt = shown(value, number_format)
        if doubt:
            self._grid.notes.add((doubt, column), number, f"cell {letter(column)}{number} {doubt.format(quote(text))}")
            if (seen := formatted(value, number_format)) and seen != text:
                self._grid.as_in_cells.setdefault(number, {})[column] = seen
        return text

    def _gap(self, number: int, column: int, text: str, cause: str) -> str:
        cause = f"cell {letter(column)}{number} {cause}"
        self._grid.gaps.append(Gap(number, column, cause))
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
