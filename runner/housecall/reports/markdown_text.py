"""Outside text in Markdown.

Backslashes do not stop GitHub from linking addresses, @mentions and #references. Code does, so whatever is not plainly
a word or a number is set as code.
"""

import re
from collections.abc import Iterable, Sequence

from housecall.reports.trials import one_line

_WORD = r"[^\W\d_]+(?:['-][^\W\d_]+)*"
_NUMBER = r"[+-]?\d{1,6}(?::\d\d|(?:[.,/-]\d{1,6})*)(?:%|th)?"
_STOPS = ",.;:"
_HARMLESS = re.compile(rf"""[("']?(?:{_WORD}|{_NUMBER}|[=-])[)"',.;:…]*""")


def code(text: str, limit: int = 200) -> str:
    """A name, on one line."""
    text = one_line(text, limit) or " "
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def prose(text: str, limit: int = 500) -> str:
    """A sentence of ours that may quote outside text. It must not start a line, where "1." would start a list."""
    pieces: list[str] = []
    unsafe: list[str] = []
    for word in one_line(text, limit).split():
        harmless = _HARMLESS.fullmatch(word)
        unsafe += [] if harmless else [word]
        if unsafe and (harmless or word[-1] in _STOPS):
            pieces.append(_punctuated(" ".join(unsafe), limit))
            unsafe = []
        pieces += [word] if harmless else []
    return " ".join([*pieces, _punctuated(" ".join(unsafe), limit)] if unsafe else pieces)


def _punctuated(words: str, limit: int) -> str:
    """As code, with the sentence's own brackets and stop left outside."""
    before, core, after = "", words, ""
    if len(core) > 1 and core[-1] in _STOPS and core[-2] not in _STOPS:
        core, after = core[:-1], core[-1]
    if len(core) > 1 and core[0] == "(" and ")" not in core[:-1]:
        before, core = "(", core[1:]
    if len(core) > 1 and core[-1] == ")" and core.count(")") > core.count("("):
        core, after = core[:-1], f"){after}"
    return before + code(core, limit) + after


def fenced(text: str) -> str:
    """For text that is printable already."""
    ticks = _ticks(text, 3)
    return f"{ticks}text\n{text}\n{ticks}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Of cells that are Markdown already."""
    return "\n".join(map(_row, [headings, ["---"] * len(headings), *rows]))


def _row(cells: Sequence[str]) -> str:
    # Parsers disagree on a backslash before an escaped bar, so the two are kept apart.
    return "| " + " | ".join(cell.replace("\\|", "\\ |").replace("|", "\\|") for cell in cells) + " |"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
