"""The keys and flags that say how to read a file of cases."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from housecall.decoding import is_encoding
from housecall.suites.explain import Say, validate
from housecall.suites.overrides import Overrides
from housecall.suites.problems import SuiteError, quote
from housecall.suites.tables.columns import Columns
from housecall.suites.tables.table import NO_HEADER


class FileKeys(NamedTuple):
    """`say` places a fault at the key or the flag that has it."""

    columns: Columns
    sheet: str | None
    header: int | None
    encoding: str | None
    say: Say


FLAGS = {"columns": "--column", "sheet": "--sheet", "header": "--header", "encoding": "--encoding"}


def take_file_keys(suite: dict[str, Any], overrides: Overrides, in_suite: Say) -> FileKeys:
    """Removes them from the suite. A flag replaces its key. Raises SuiteError."""
    flags = {key: value for key in FLAGS if (value := getattr(overrides, key))}
    written = {key: suite.pop(key, None) for key in FLAGS} | flags

    def say(where: tuple[str | int, ...], message: str) -> str:
        return f"{FLAGS[str(where[0])]}: {message}" if where[0] in flags else in_suite(where, message)

    if not isinstance(written["sheet"], str | None):
        raise SuiteError(say(("sheet",), '"sheet" must be the name of one sheet.'))
    columns = _columns(_pairs(overrides.columns) or written["columns"], say)
    return FileKeys(
        columns, written["sheet"], _header(written["header"], say), _encoding(written["encoding"], say), say
    )


def _pairs(flags: tuple[str, ...]) -> dict[str, str]:
    if odd := next((text for text in flags if "=" not in text), None):
        raise SuiteError(f"--column: {quote(odd)} must be FIELD=HEADER, as in --column input=Question.")
    return {field.strip(): header for field, _, header in (text.partition("=") for text in flags)}


def _columns(written: Any, say: Say) -> Columns:
    if not isinstance(written, Mapping | None):
        raise SuiteError(say(("columns",), '"columns" must name a column for each part, as in {input: Question}.'))
    named = {field: None if name == "" else name for field, name in (written or {}).items()}
    return validate(Columns, named, lambda where, message: say(("columns", *where), message))


def _header(written: Any, say: Say) -> int | None:
    if written is None:
        return None
    text = str(written).strip().lower()
    if text in ("none", "false", "no"):
        return NO_HEADER
    if not (text.isdecimal() and len(text) < 10 and int(text) > 0):
        message = f'"header" must be the number of a row, counted from 1, or none. It is {quote(written)}.'
        raise SuiteError(say(("header",), message))
    return int(text)


def _encoding(written: Any, say: Say) -> str | None:
    if written is None or (isinstance(written, str) and is_encoding(written)):
        return written
    message = f"unknown encoding {quote(written)}. Name one such as utf-8, windows-1252 or shift_jis."
    raise SuiteError(say(("encoding",), message))
