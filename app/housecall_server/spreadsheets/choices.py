"""What a person chose on the page of columns, as a layout. This blocks: call it on a thread."""

from collections.abc import Mapping

from housecall.tables.table import NO_HEADER, Table
from housecall_server.errors import Conflict, Invalid
from housecall_server.spreadsheets import cases, tables

ENCODINGS = {
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1257": "Baltic",
    "cp1254": "Turkish",
    "cp1253": "Greek",
    "cp1251": "Cyrillic",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp1258": "Vietnamese",
    "cp874": "Thai",
    "cp932": "Japanese",
    "cp949": "Korean",
    "gb18030": "Simplified Chinese",
    "big5hkscs": "Traditional Chinese",
    "mac-roman": "Western European, on a Mac",
}


def chosen(shelf: tables.Shelf, file: tables.Received, form: Mapping[str, str]) -> tuple[tables.Layout, Invalid | None]:
    """Sheets and columns go by their places, since their names may hold what a form would change."""
    if form.get("table") != file.layout.table:
        raise Conflict("The file has been read in another way since that page was shown. Check the columns again.")
    layout, sheet = file.layout, _place(form, "sheet", len(file.sheets))
    if sheet is not None and file.sheets[sheet] != layout.sheet:
        return tables.read_again(shelf, file, file.sheets[sheet], None, None), None
    table = tables.open_table(shelf, layout)
    places = {part: place for part in cases.PARTS if (place := _place(form, part, len(table.header))) is not None}
    columns = cases.choose_columns(table, places)
    header, encoding = _header(form, table), _encoding(form, table)
    if header is None and encoding is None:
        return cases.with_columns(layout, table, columns)
    file = file._replace(layout=layout.model_copy(update={"columns": columns}))
    if header is None and not table.doubt:
        header = table.header_number
    layout = tables.read_again(shelf, file, layout.sheet, header, encoding or layout.encoding)
    again = tables.open_table(shelf, layout)
    # Confirming the guess changes no row or column, so there is nothing new to look at first.
    if "next" in form and (again.header, again.rows) == (table.header, table.rows):
        return cases.with_columns(layout, again, columns)
    return layout, None


def _header(form: Mapping[str, str], table: Table) -> int | None:
    """The row that was chosen, unless the table is known to have it already."""
    if not (given := form.get("header")):
        return None
    if given not in map(str, [NO_HEADER, table.header_number, *(row.number for row in table.top)]):
        raise Invalid("The file has no such row. Choose one from the list.")
    return int(given) if table.doubt or int(given) != table.header_number else None


def _encoding(form: Mapping[str, str], table: Table) -> str | None:
    """The encoding that was chosen, unless the table has it already."""
    if not (given := form.get("encoding")) or given == table.code_page:
        return None
    if given not in ENCODINGS:
        raise Invalid("There is no such encoding. Choose one from the list.")
    return given


def _place(form: Mapping[str, str], field: str, count: int) -> int | None:
    if not (given := form.get(field)):
        return None
    if given not in map(str, range(count)):
        raise Invalid("The file has no such sheet or column. Choose one from the list.")
    return int(given)


def previewed(shelf: tables.Shelf, layout: tables.Layout) -> Table:
    """Once the columns are confirmed, without the rows that are no cases."""
    table = tables.open_table(shelf, layout)
    return cases.case_rows(table, layout.columns) if layout.ready else table
