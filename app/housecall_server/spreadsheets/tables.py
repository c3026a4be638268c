"""Read an uploaded file's table, and keep it as a blob so that it is parsed once. This blocks: call it on a thread."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PureWindowsPath
from typing import NamedTuple

from pydantic import TypeAdapter

from housecall.protocol.base import Envelope
from housecall.protocol.limits import MIB, describe_size
from housecall.protocol.text import dump_json
from housecall.suites.tables.columns import Columns, guess_columns
from housecall.suites.tables.reader import Table, TableError, read_table, sheet_names
from housecall_server.artifacts.blobs import Blobs
from housecall_server.errors import Invalid
from housecall_server.web.bodies import quoted

# Each is read whole, so a workbook of many must not keep its uploader waiting.
_SHEETS_SEARCHED = 8
# A small workbook can show one long text in many cells, and each of a spreadsheet's pages loads all of its table.
_MAX_TEXT = 64 * MIB
_TABLE = TypeAdapter(Table)


class Layout(Envelope):
    """The chosen sheet and columns. `table` is the hash of that sheet's blob; `ready`, that its rows make cases."""

    sheet: str | None
    table: str
    rows: int
    columns: Columns
    ready: bool = False


class Received(NamedTuple):
    """Each field is a column of its spreadsheet."""

    filename: str
    sha256: str
    sheets: list[str]
    layout: Layout


class Shelf(NamedTuple):
    """One team's part of the blob store."""

    blobs: Blobs
    team_id: str

    def put(self, content: bytes) -> str:
        return self.blobs.store(self.team_id, content)

    def read(self, sha256: str) -> bytes:
        return self.blobs.read(self.team_id, sha256)


def receive(shelf: Shelf, name: str, data: bytes) -> Received:
    """Nothing is stored of a file that cannot be read."""
    filename = " ".join(quoted(PureWindowsPath(name).name, 150).split()) or "spreadsheet"
    with plain_errors(filename):
        sheets = sheet_names(data, filename)
        table = _likeliest(data, filename, sheets)
    layout = _layout(shelf, table)
    return Received(filename, shelf.put(data), sheets, layout)


def turn_to(shelf: Shelf, received: Received, sheet: str) -> Layout:
    with plain_errors(received.filename):
        return _layout(shelf, read_table(shelf.read(received.sha256), received.filename, sheet))


def open_table(shelf: Shelf, layout: Layout) -> Table:
    return _TABLE.validate_json(shelf.read(layout.table))


def _likeliest(data: bytes, filename: str, sheets: list[str]) -> Table:
    """The first sheet with a column that is named like an input, or else the first that can be read."""
    readable: list[Table] = []
    errors: list[TableError] = []
    for sheet in sheets[:_SHEETS_SEARCHED] or (None,):
        try:
            table = read_table(data, filename, sheet)
        except TableError as error:
            errors.append(error)
            continue
        if guess_columns(table.header).input:
            return table
        readable = readable or [table]
    if readable:
        return readable[0]
    raise errors[0]


def _layout(shelf: Shelf, table: Table) -> Layout:
    if sum(len(cell) for row in table.rows for cell in row.cells) > _MAX_TEXT:
        raise Invalid(f"The text in this sheet is past the limit of {describe_size(_MAX_TEXT)}. Split it.")
    table.warnings = [_plain(warning, table.filename) for warning in table.warnings]
    stored = shelf.put(dump_json(table))
    return Layout(sheet=table.sheet, table=stored, rows=len(table.rows), columns=guess_columns(table.header))


@contextmanager
def plain_errors(filename: str) -> Iterator[None]:
    try:
        yield
    except TableError as error:
        raise Invalid(_plain(str(error), filename)) from None


def _plain(message: str, filename: str) -> str:
    """`cases.xlsx:7: this row…` is how a terminal says it."""
    if not (found := re.match(rf"{re.escape(filename)}(?::(\d+))?: (.)", message)):
        return message
    return (f"Row {found[1]}: {found[2]}" if found[1] else found[2].upper()) + message[found.end() :]
