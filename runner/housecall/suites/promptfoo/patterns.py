"""A JavaScript regular expression, as one that matches the same text here."""

import re

from housecall.suites.problems import quote
from housecall.suites.promptfoo.source import NoCounterpart

_PART = re.compile(r"\\k<\w+>|\\.|\[(?:\\.|[^\]\\])*+\]|\{,\d*\}|\(\?[^:=!<]|.", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_SAME_LETTERS = frozenset("dDwWsSbBfnrtvxu")
# In JavaScript, \d, \w and \b know ASCII alone, while \s knows every space.
_ASCII_LETTERS = frozenset("dDwWbB")
_SPACES = r"\s\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_OTHERWISE = {"$": r"\Z", "[^]": r"[\s\S]", "[]": "(?!)"}


def translate(source: str) -> str:
    only_ascii = bool(_ASCII_LETTERS.intersection(_ESCAPE.findall(source)))
    return "(?a)" * only_ascii + _PART.sub(lambda part: _translated(part[0], only_ascii), source)


def literal(text: str) -> str:
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)


def _translated(part: str, only_ascii: bool) -> str:
    if part.startswith(r"\k<"):
        return f"(?P={part[3:-1]})"
    odd_letters = (char for char in _ESCAPE.findall(part) if char.isalpha() and char not in _SAME_LETTERS)
    if part.startswith("(?") or any(odd_letters):
        raise NoCounterpart(f"{quote(part)} means something else to promptfoo than here. Write a regex check by hand.")
    if part in _OTHERWISE:
        return _OTHERWISE[part]
    if part.startswith("{,"):
        return literal(part)
    if only_ascii and part in (r"\s", r"\S"):
        return f"[{'^' * (part[1] == 'S')}{_SPACES}]"
    if only_ascii and part.startswith("[") and r"\S" not in part:
        return _ESCAPE.sub(lambda found: _SPACES if found[1] == "s" else found[0], part)
    return part
