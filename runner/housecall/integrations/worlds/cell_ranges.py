"""Read and write ranges such as `Costs!A2:C9` in a field that maps the names of tabs to their rows."""

import re
from typing import Any, NamedTuple

from housecall.integrations.worlds.state import Refused
from housecall.protocol.limits import MAX_JSON_VALUES
from housecall.protocol.text import clip, suggest

Rows = list[list[Any]]

_CELLS = re.compile(r"(?=.)([A-Z]{0,2})([1-9][0-9]{0,6})?(?::(?=.)([A-Z]{0,2})([1-9][0-9]{0,6})?)?", re.I | re.A)


class _Range(NamedTuple):
    tab: str
    rows: slice
    columns: slice


def read_range(grid: Any, written: str) -> Rows:
    tabs = _tabs(grid)
    place = _locate(tabs, written)
    return [row[place.columns] for row in tabs[place.tab][place.rows]]


def write_range(grid: Any, written: str, values: Any, append: bool) -> dict[str, Rows]:
    """A copy of the grid with the values from the range's first cell on, or after the tab's last row."""
    tabs = _tabs(grid)
    place = _locate(tabs, written)
    if not _is_rows(values):
        raise Refused("bad_arguments", "The values must be a list of rows, each a list of cells.")
    rows = [list(row) for row in tabs[place.tab]]
    top, left = len(rows) if append else place.rows.start, place.columns.start
    if top + left * len(values) > MAX_JSON_VALUES:
        raise Refused("too_large", f"The tab would have more than {MAX_JSON_VALUES:,} cells. Write nearer to A1.")
    rows.extend([] for _ in range(top + len(values) - len(rows)))
    for row, cells in zip(rows[top:], values, strict=False):
        row.extend([""] * (left - len(row)))
        row[left : left + len(cells)] = cells
    return {**tabs, place.tab: rows}


def with_tabs(grid: Any, names: list[Any]) -> dict[str, Rows]:
    return {**{str(name): [] for name in names}, **(_tabs(grid) if grid else {})}


def _tabs(grid: Any) -> dict[str, Rows]:
    if not grid:
        return {"Sheet1": []}
    if not (isinstance(grid, dict) and all(map(_is_rows, grid.values()))):
        raise Refused("bad_arguments", "A spreadsheet's data must map each tab's name to a list of rows.")
    return grid


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, list) for row in value)


def _locate(tabs: dict[str, Rows], written: str) -> _Range:
    known = {name.casefold(): name for name in tabs}
    tab, mark, cells = written.strip().rpartition("!")
    if not mark and (cells.strip("'").casefold() in known or not _CELLS.fullmatch(cells.replace("$", ""))):
        tab, cells = cells, ""
    name = known.get(tab.strip("'").casefold()) if tab else next(iter(tabs))
    if name is None:
        raise Refused("not_found", f'There is no tab "{clip(tab, 60)}". {suggest(tab, tabs)}')
    if not cells:
        return _Range(name, slice(0, None), slice(0, None))
    if not (found := _CELLS.fullmatch(cells.replace("$", ""))):
        raise Refused("bad_arguments", f'"{clip(cells, 60)}" is not a range. Write one such as A1:D10, A:D or B2.')
    left, top, right, bottom = found.groups() if ":" in cells else found.groups()[:2] * 2
    rows = slice(int(top or 1) - 1, int(bottom) if bottom else None)
    return _Range(name, rows, slice(_column(left or "A") - 1, _column(right) if right else None))


def _column(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))
