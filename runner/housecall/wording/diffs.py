"""Sorts the lines of a unified diff into added, removed and other lines."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal

from housecall.wording.runs import count

LineKind = Literal["added", "removed", "same", "hunk", "file"]

_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")


def _lines(diff: str) -> Iterator[tuple[LineKind, str]]:
    """Each line with its kind. A hunk ends by its line counts, since a removed "-- x" looks like a file's heading."""
    old = new = 0
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        if (old > 0 or new > 0) and line[:1] in ("+", "-", " ", ""):
            kind: LineKind = "added" if line[:1] == "+" else "removed" if line[:1] == "-" else "same"
            old, new = old - (kind != "added"), new - (kind != "removed")
        elif hunk := _HUNK.match(line):
            kind, old, new = "hunk", int(hunk[1] or 1), int(hunk[2] or 1)
        else:
            kind = "hunk" if line.startswith("\\") else "file"
        yield kind, line


def diff_blocks(diff: str) -> list[tuple[LineKind, str]]:
    """The diff in blocks of consecutive lines of one kind."""
    blocks = groupby(_lines(diff), key=lambda line: line[0])
    return [(kind, "".join(f"{line}\n" for _, line in lines)) for kind, lines in blocks]


def diff_size(diff: str) -> str:
    kinds = [kind for kind, _ in _lines(diff)]
    added, removed = kinds.count("added"), kinds.count("removed")
    return f"{count(added, 'line')} added, {removed:,} removed"
