"""Read an uploaded file's table, and keep it as a blob so that it is parsed once. This blocks: call it on a thread."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PureWindowsPath
from typing import NamedTuple

from pydantic import TypeAdapter

from housecall.protocol.base import WireModel
from housecall.protocol.limits import MIB, describe_size
from housecall.protocol.text import dump_json
from housecall.tables.columns import CHOOSE_HEADER, Columns, guess_columns
from housecall.tables.reader import read_table, sheet_names
from housecall.tables.table import OVERRULE, Table, TableError
from housecall_server.core import tokens
from housecall_server.core.blobs import Blobs
from housecall_server.core.errors import Invalid
from housecall_server.core.validation import quoted

# Each is read whole, so a workbook of many must not keep its uploader waiting.
_SHEETS_SEARCHED = 8
# A small workbook can show one long text in many cells, and each of a spreadsheet's pages loads all of its table.
_MAX_TEXT = 64 * MIB
_TABLE = TypeAdapter(Table)
# The page has a field for what a terminal has a flag for.
_ON_THE_PAGE = {OVERRULE: "If that is wrong, choose another encoding.", CHOOSE_HEADER: "Choose the header row."}


class Layout(WireModel):
    """The chosen sheet and columns. `table` is the hash of that sheet's blob; `ready`, that its rows make cases.

    `encoding` is None unless a person chose it.
    """

    sheet: str | None
    table: str
    rows: int
    columns: Columns
    ready: bool = False
    encoding: str | None = None

    @property
    def digest(self) -> str:
        """A form carries this, so that it acts on what its page showed or not at all."""
        return tokens.digest(self.model_dump_json())


class UploadedFile(NamedTuple):
    """Each field is a column of its spreadsheet."""

    filename: str
    sha256: str
    sheets: list[str]
    layout: Layout


class TeamBlobs(NamedTuple):
    """One team's part of the blob store."""

    blobs: Blobs
    team_id: str

    def put(self, content: bytes) -> str:
        return self.blobs.store(self.team_id, content)

    def read(self, sha256: str) -> bytes:
        return self.blobs.read(self.team_id, sha256)


def plain_filename(name: str) -> str:
    return " ".join(quoted(PureWindowsPath(name).name, 150).split()) or "spreadsheet"


def receive(blobs: TeamBlobs, filename: str, data: bytes, earlier: Layout | None) -> UploadedFile:
    """`earlier` is what was chosen for the last file of this name. Nothing is stored of a file that cannot be read."""
    kept = earlier.columns if earlier else Columns()
    with errors_for_page(filename):
        sheets = sheet_names(data, filename)
        last = earlier.sheet if earlier else None
        table = _best_sheet(data, filename, sorted(sheets, key=lambda sheet: sheet != last), kept)
    layout = _layout(blobs, table, kept)
    return UploadedFile(filename, blobs.put(data), sheets, layout)


def read_again(
    blobs: TeamBlobs, file: UploadedFile, sheet: str | None, header: int | None, encoding: str | None
) -> Layout:
    """The columns that were chosen stay so, as far as the same sheet still has them."""
    kept = file.layout.columns if sheet == file.layout.sheet else Columns()
    with errors_for_page(file.filename):
        table = read_table(blobs.read(file.sha256), file.filename, sheet, header=header, encoding=encoding)
    return _layout(blobs, table, kept).model_copy(update={"encoding": encoding})


def open_table(blobs: TeamBlobs, layout: Layout) -> Table:
    return _TABLE.validate_json(blobs.read(layout.table))


def _best_sheet(data: bytes, filename: str, sheets: list[str], kept: Columns) -> Table:
    """The first sheet with a column that was or is named like the input, or else the first that can be read."""
    readable: list[Table] = []
    errors: list[TableError] = []
    for sheet in sheets[:_SHEETS_SEARCHED] or (None,):
        try:
            table = read_table(data, filename, sheet, kept)
        except TableError as error:
            errors.append(error)
            continue
        if _suggest_columns(table, kept).input:
            return table
        readable = readable or [table]
    if readable:
        return readable[0]
    raise errors[0]


def _suggest_columns(table: Table, kept: Columns) -> Columns:
    """The columns that were chosen before, and a usual name for each of the other parts."""
    still = {part: name for part, name in kept if name in table.header}
    guessed = guess_columns([name for name in table.header if name not in still.values()])
    return Columns(**guessed.as_written() | still)


def _layout(blobs: TeamBlobs, table: Table, kept: Columns) -> Layout:
    if sum(len(cell) for row in table.rows for cell in row.cells) > _MAX_TEXT:
        raise Invalid(f"The text in this sheet is past the limit of {describe_size(_MAX_TEXT)}. Split it.")
    table.warnings = [reword_for_page(warning, table.filename) for warning in table.warnings]
    stored = blobs.put(dump_json(table))
    return Layout(sheet=table.sheet, table=stored, rows=len(table.rows), columns=_suggest_columns(table, kept))


@contextmanager
def errors_for_page(filename: str) -> Iterator[None]:
    try:
        yield
    except TableError as error:
        raise Invalid(reword_for_page(str(error), filename)) from None


def reword_for_page(message: str, filename: str) -> str:
    """`cases.xlsx:7: this row…` is how a terminal says it."""
    for advice, instead in _ON_THE_PAGE.items():
        message = message.replace(advice, instead)
    if not (found := re.match(rf"{re.escape(filename)}(?::(\d+))?: (.)", message)):
        return message
    return (f"Row {found[1]}: {found[2]}" if found[1] else found[2].upper()) + message[found.end() :]
