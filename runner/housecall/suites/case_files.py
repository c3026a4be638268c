"""Find and read a file of cases, in any format."""

from pathlib import Path, PureWindowsPath

from housecall.paths import contained
from housecall.protocol.text import suggest
from housecall.suites.case_lists import unwrapped
from housecall.suites.case_rows import as_cases, table_columns
from housecall.suites.document import Document, Place
from housecall.suites.file_keys import FileKeys
from housecall.suites.files import TextFile, read_bytes
from housecall.suites.problems import SuiteError, quote
from housecall.suites.read import JSON_LINES_SUFFIXES, read_document
from housecall.suites.tables.columns import CHOOSE_HEADER, cases_of, with_cases_only
from housecall.suites.tables.table import TableError, say

# The table reader goes by content. It refuses the last few by saying what they are, and what to save instead.
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".numbers", ".parquet")
_SUFFIXES = (*TABLE_SUFFIXES, *JSON_LINES_SUFFIXES, ".json", ".yaml", ".yml")
_UNGRADED = {"input", "id", "tags", "metadata"}
_FORMATS = "a .csv, .tsv, .xlsx, .jsonl, .json or .yaml file"


def read_case_file(suite: Document, name: str, keys: FileKeys) -> Document:
    """The cases of the file that a suite names."""
    return _read(_find(suite, name), keys, suite.file.size)


def read_cases(path: Path, keys: FileKeys) -> Document:
    """The cases of a file that is run without a suite."""
    cases = _read(path, keys, 0)
    if all(isinstance(case, dict) and "input" in case and case.keys() <= _UNGRADED for case in cases.value):
        advice = 'Name its column, as in --column expected=HEADER, or name this file in a suite that has "checks".'
        raise SuiteError(cases.say((), f"no case has an expected answer, so none could fail. {advice}"))
    return cases


def _find(suite: Document, name: str) -> Path:
    def refuse(message: str) -> SuiteError:
        return SuiteError(suite.say(("cases",), message))

    folder, written = suite.file.path.parent, PureWindowsPath(name)
    try:
        contained(folder, name)
    except ValueError as error:
        advice = "Keep the cases in the suite's folder, and name them relative to it."
        raise refuse(f"{quote(name)} {error}. {advice}") from None
    if written.suffix.lower() not in _SUFFIXES:
        raise refuse(f'"cases" must be a list, or the name of {_FORMATS}, not {quote(name)}.')
    path = folder.joinpath(*written.parts)
    try:
        if not path.exists():
            others = [other.name for other in path.parent.glob("*") if other.suffix.lower() in _SUFFIXES]
            others = [other for other in others if other != suite.file.path.name]
            advice = suggest(path.name, others) if others else "Paths are relative to the suite file."
            raise refuse(f"there is no file {quote(name)}. {advice}")
    except OSError as error:
        raise refuse(f"{quote(name)} cannot be read: {error.strerror}. Check its name and permissions.") from None
    return path


def _read(path: Path, keys: FileKeys, already_read: int) -> Document:
    """A document whose value is a list that is not empty."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _read_table(path, keys, already_read)
    if keys.sheet is not None:
        message = f"{quote(path.name)} is not a workbook, so it has no sheets. Name none."
        raise SuiteError(keys.say(("sheet",), message))
    if keys.header is not None:
        message = f"{quote(path.name)} is not a table, so it has no header row. Name none."
        raise SuiteError(keys.say(("header",), message))
    rows = unwrapped(read_document(path, already_read, keys.encoding))
    if not rows.value:
        raise SuiteError(rows.say((), 'there are no cases here. Add one, such as {"input": "Hi", "expected": "Hi"}.'))
    if not isinstance(rows.value, list):
        advice = "Make it a list, or use a .jsonl file with one case on each line."
        raise SuiteError(rows.say((), f"a file of cases holds nothing but their list. {advice}"))
    return as_cases(rows, keys.columns)


def _read_table(path: Path, keys: FileKeys, already_read: int) -> Document:
    from housecall.suites.tables.reader import read_table

    data = read_bytes(path, already_read)
    try:
        table = read_table(data, str(path), keys.sheet, keys.columns, header=keys.header, encoding=keys.encoding)
        columns, doubts = table_columns(table, keys.columns)
        table = with_cases_only(table, columns)
        cases = cases_of(table, columns)
    except TableError as error:
        raise SuiteError(str(error)) from None
    if table.doubt:
        raise SuiteError(say(table.filename, table.header_number, f"{table.doubt} {CHOOSE_HEADER}"))
    numbers, top = [row.number for row in table.rows], table.header_number or 1
    warnings = (*table.warnings, *doubts)
    return Document(
        TextFile(path, "", len(data)), cases, lambda: Place(top, dict(enumerate(map(Place, numbers)))), warnings
    )
