"""Mark the words in which two answers differ, at a bounded cost however long they are."""

import re
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

# Too low, and an ordinary answer is cut. Too high, and a page is slow: matching grows faster than the square.
_CHARS = 4000
_TOKENS = 1000
# What a long answer keeps of the words before its first difference.
_LEAD_CHARS = 200
# Chinese and Japanese have no spaces, so each of their characters stands alone.
_TOKEN = re.compile(r"[^\W\u3040-\u9fff]+|\s+|.", re.DOTALL)


class Marked(NamedTuple):
    """Runs of text, each with whether it differs, and how many characters before and after them are not shown."""

    pieces: list[tuple[str, bool]]
    skipped: int
    left_out: int


def mark_differences(base: str, new: str) -> tuple[Marked, Marked]:
    start = 0
    if base != new and any(len(text) > _CHARS or len(_TOKEN.findall(text)) > _TOKENS for text in (base, new)):
        unequal = (at for at, (one, other) in enumerate(zip(base, new, strict=False)) if one != other)
        start = max(next(unequal, min(len(base), len(new))) - _LEAD_CHARS, 0)
    was, now = (_TOKEN.findall(text[start : start + _CHARS])[:_TOKENS] for text in (base, new))
    steps = SequenceMatcher(None, was, now).get_opcodes()
    before, after = [], []
    for index, (step, was_from, was_to, now_from, now_to) in enumerate(steps):
        old, fresh = "".join(was[was_from:was_to]), "".join(now[now_from:now_to])
        # The space between two changed words belongs to the change.
        differs = step != "equal" or (old.isspace() and 0 < index < len(steps) - 1)
        before.append((old, differs))
        after.append((fresh, differs))
    return _marked(before, base, start), _marked(after, new, start)


def _marked(pieces: list[tuple[str, bool]], whole: str, start: int) -> Marked:
    filled = (piece for piece in pieces if piece[0])
    joined = [("".join(text for text, _ in run), differs) for differs, run in groupby(filled, lambda piece: piece[1])]
    return Marked(joined, start, len(whole) - start - sum(len(text) for text, _ in joined))
