"""A CSV, TSV or xlsx file as a table of text. Its content decides which it is, not its name."""

from typing import TYPE_CHECKING

from housecall.protocol.limits import MAX_SUITE_BYTES, describe_size
from housecall.suites.tables.columns import Columns
from housecall.suites.tables.delimited import read_delimited
from housecall.suites.tables.kinds import WORKBOOK, seems_to_be
from housecall.suites.tables.layout import HEADER_ROWS, fields_in, split_at_header, table_of
from housecall.suites.tables.table import NO_HEADER, Grid, Row, Table, TableError, listed, quote, say
from housecall.suites.tables.text import encoding_warnings, text_of

if TYPE_CHECKING:
    from housecall.suites.tables.workbook import Sheet, Workbook

__all__ = ["Row", "Table", "TableError", "read_table", "sheet_names"]

_CHOOSE = 'Name one with "sheet:" in the suite, or with --sheet.'


def sheet_names(data: bytes, filename: str) -> list[str]:
    """A workbook's sheets, the hidden ones last. A text file has none."""
    book = _workbook(data, filename)
    return [sheet.name for sheet in sorted(book.sheets, key=lambda sheet: sheet.hidden)] if book else []


def read_table(
    data: bytes,
    filename: str,
    sheet: str | None = None,
    columns: Columns | None = None,
    *,
    header: int | None = None,
    encoding: str | None = None,
) -> Table:
    """What is not given is found: the sheet that holds cases, the header's row number, and a text file's encoding.

    `columns` helps to find a header of unusual names.
    """
    given = columns or Columns()
    if book := _workbook(data, filename):
        grid = _likeliest(book, filename, given, header) if sheet is None else book.grid(_named(book, filename, sheet))
        return table_of(grid, given, header)
    if sheet is not None:
        raise TableError(say(filename, None, f"this is a text file, so it has no sheet {quote(sheet)}. Name none."))
    decoded = text_of(data, filename, encoding)
    table = table_of(read_delimited(decoded.text, filename, given, header), given, header)
    table.warnings[:0] = encoding_warnings(decoded, filename, guessed=not encoding)
    table.code_page = decoded.code_page
    return table


def _workbook(data: bytes, filename: str) -> "Workbook | None":
    if len(data) > MAX_SUITE_BYTES:
        raise TableError(say(filename, None, f"this is past the limit of {describe_size(MAX_SUITE_BYTES)}. Split it."))
    if (kind := seems_to_be(data)) is None:
        return None
    if kind != WORKBOOK:
        raise TableError(say(filename, None, f"this seems to be {kind}. Save the cases as a plain .xlsx or .csv file."))

    from housecall.suites.tables.workbook import Workbook

    return Workbook(data, filename)


def _named(book: "Workbook", filename: str, name: str) -> "Sheet":
    alike = [sheet for sheet in book.sheets if sheet.name.strip().casefold() == name.strip().casefold()]
    if not alike:
        names = listed([sheet.name for sheet in book.sheets])
        raise TableError(say(filename, None, f"there is no sheet {quote(name)}. Name one of: {names}."))
    return min(alike, key=lambda sheet: sheet.name != name)


def _likeliest(book: "Workbook", filename: str, given: Columns, header: int | None) -> Grid:
    if len(book.sheets) == 1:
        return book.grid(book.sheets[0])
    filled = {sheet: rows for sheet in book.sheets if (rows := book.grid(sheet, max(HEADER_ROWS, header or 0)).rows)}
    visible = [sheet for sheet in filled if not sheet.hidden] or list(filled) or book.sheets
    # Without a header, nothing tells one sheet of cases from a sheet of notes.
    fitting = [sheet for sheet in visible if header == NO_HEADER or _has_inputs(filled.get(sheet), given, header)]
    if len(fitting) > 1:
        names = listed([sheet.name for sheet in fitting])
        raise TableError(say(filename, None, f"the sheets {names} all seem to hold cases. {_CHOOSE}"))
    chosen = (fitting or visible)[0]
    grid = book.grid(chosen)
    if others := [sheet.name + (" (hidden)" if sheet.hidden else "") for sheet in filled if sheet != chosen]:
        grid.notes.add("sheets", None, f"the sheet {quote(chosen.name)} is read, and not {listed(others)}. {_CHOOSE}")
    return grid


def _has_inputs(rows: list[Row] | None, given: Columns, header: int | None) -> bool:
    return bool(rows and "input" in fields_in(split_at_header(rows, given, header)[1], given))
