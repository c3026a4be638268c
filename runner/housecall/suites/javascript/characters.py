"""Sets of characters as JavaScript's regular expressions mean them, spelt for our engine."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

Ranges = list[tuple[int, int]]

_LAST = 0x10FFFF
_DIGITS = [(0x30, 0x39)]
_WORD = [*_DIGITS, (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)]
_LONE_SPACES = (0x20, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000, 0xFEFF)
_SPACES = sorted([(9, 13), (0x2000, 0x200A), (0x2028, 0x2029), *((code, code) for code in _LONE_SPACES)])
_NAMED = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}


def _all_but(ranges: Ranges) -> Ranges:
    starts, ends = [0, *(last + 1 for _, last in ranges)], [*(first - 1 for first, _ in ranges), _LAST]
    return list(zip(starts, ends, strict=True))


SHORTHANDS = {"d": _DIGITS, "w": _WORD, "s": _SPACES}
SHORTHANDS |= {letter.upper(): _all_but(ranges) for letter, ranges in SHORTHANDS.items()}


def spell_set(ranges: Ranges, negated: bool = False, ignore_case: bool = False) -> str:
    """With `ignore_case`, the pattern's own flag must cover the ASCII letters. The others are added here."""
    if ignore_case:
        ranges = [*ranges, *((code, code) for code in _other_cases(ranges))]
    merged = _merged(ranges)
    if not merged or merged == [(0, _LAST)]:
        return "(?s:.)" if negated != bool(merged) else "(?!)"
    if not negated and len(merged) == 1 and merged[0][0] == merged[0][1]:
        return _spell(merged[0][0], r"\.^$*+?{}[]|()")
    ends = ([_spell(code, r"\^-[]") for code in dict.fromkeys(pair)] for pair in merged)
    return f"[{'^' if negated else ''}{''.join('-'.join(pair) for pair in ends)}]"


def _spell(code: int, special: str) -> str:
    character = chr(code)
    if character.isprintable():
        return f"\\{character}" if character in special else character
    return _NAMED.get(character) or (f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}")


def _merged(ranges: Ranges) -> Ranges:
    merged: Ranges = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((first, last))
    return merged


def _other_cases(ranges: Ranges) -> Iterator[int]:
    if wide := [(first, last) for first, last in ranges if last > 0x7F]:
        for alike in _case_groups():
            if any(first <= code <= last for code in alike for first, last in wide):
                yield from alike


@cache
def _case_groups() -> list[list[int]]:
    """JavaScript compares capitals, unless a letter's capital is two letters or is ASCII."""
    groups = defaultdict(list)
    for code in range(0x80, 0x10000):
        capital = chr(code).upper()
        groups[capital if len(capital) == 1 and not capital.isascii() else chr(code)].append(code)
    return [codes for codes in groups.values() if len(codes) > 1]
