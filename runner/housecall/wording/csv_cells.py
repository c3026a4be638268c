"""Makes text safe for a CSV cell, so that a spreadsheet shows it and never runs it as a formula."""

import re

from housecall.protocol.text import CUT, printable

# Excel takes 32,767 UTF-16 units in a cell, and spills the rest into the next row.
_CELL_UNITS = 32_000
_SIGNS = "=+@\\-\uff1d\uff0b\uff20\uff0d"
_FORMULA = re.compile(rf"[\s\ufeff\u200b]*[{_SIGNS}]|\t")
# Where the list separator is not a comma, Excel overlooks our quotes and starts cells in the middle of ours.
# A bullet such as "- item" cannot call a function, and is left as it is.
_INNER_FORMULA = re.compile(rf'(?<=[;\t\n])(?=[ "]*(?:=|[{_SIGNS}][^;\t\n]*[(|!]))')


def cell(text: str) -> str:
    """The text, cut to fit a cell, with an apostrophe before anything that a spreadsheet would run as a formula."""
    text = _INNER_FORMULA.sub("'", printable(text[: _CELL_UNITS * 2 + 2]))
    if len(text) * 2 > _CELL_UNITS and len(units := text.encode("utf-16-le")) > _CELL_UNITS * 2:
        text = units[: _CELL_UNITS * 2].decode("utf-16-le", errors="ignore") + CUT
    return f"'{text}" if _FORMULA.match(text) else text
