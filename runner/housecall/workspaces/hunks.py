"""The hunks of a unified diff between two lists of lines, at a bounded cost."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Any

# Of old lines times new lines. Matching takes up to that many steps, so past it they are shown as replaced.
_MAX_PAIRS = 1_000_000
_CONTEXT = 3


class _Edits(difflib.SequenceMatcher[str]):
    """Matches only what lies between the lines that both sides begin and end with."""

    def __init__(self, before: list[str], after: list[str]) -> None:
        super().__init__()
        self._before, self._after = before, after

    def get_opcodes(self) -> list[Any]:
        before, after = self._before, self._after
        head = _shared(before, after)
        tail = _shared(before[head:][::-1], after[head:][::-1])
        old, new = before[head : len(before) - tail], after[head : len(after) - tail]
        edits: Sequence[tuple[str, int, int, int, int]] = [("replace", 0, len(old), 0, len(new))]
        if 0 < len(old) * len(new) <= _MAX_PAIRS:
            edits = difflib.SequenceMatcher(None, old, new).get_opcodes()
        return [
            ("equal", 0, head, 0, head),
            *((tag, *(head + line for line in lines)) for tag, *lines in edits),
            ("equal", len(before) - tail, len(before), len(after) - tail, len(after)),
        ]


def hunks(before: list[str], after: list[str]) -> Iterator[str]:
    for group in _Edits(before, after).get_grouped_opcodes(_CONTEXT):
        first, last = group[0], group[-1]
        yield f"@@ -{_span(first[1], last[2])} +{_span(first[3], last[4])} @@\n"
        for tag, old_from, old_to, new_from, new_to in group:
            yield from ((" " if tag == "equal" else "-") + line for line in before[old_from:old_to])
            yield from (f"+{line}" for line in after[new_from:new_to] if tag != "equal")


def _shared(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((count for count, (a, b) in pairs if a != b), min(len(one), len(other)))


def _span(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"
