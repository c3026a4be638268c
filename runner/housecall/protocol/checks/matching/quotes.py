"""Find a judge's quote in what the agent said or did, and return it as the agent wrote it."""

import re
from collections.abc import Iterator
from typing import Any
from unicodedata import normalize

from housecall.protocol.checks.base import Evidence
from housecall.protocol.results.trials import Quote
from housecall.protocol.text import as_text

# A longer one points at nothing in particular, and searching for it in a large answer would be slow.
MAX_QUOTE_CHARS = 2000

_MARKS = ("'\u2018\u2019\u201a\u201b\u02bc", '"\u201c\u201d\u201e\u201f\u00ab\u00bb')
_ALIKE = {mark: f"[{marks}]" for marks in _MARKS for mark in marks}
_PIECE = re.compile(r"(?P<word>[^\W\u02bc]+)|\S")
_LATIN = re.compile("[A-Za-z0-9]")


def agents_words(evidence: Evidence) -> list[Quote]:
    """All that may be quoted. What the user said and what a tool returned are not the agent's."""
    first = len(evidence.transcript) - len(evidence.graded_turns)
    words = []
    for turn, exchange in enumerate(evidence.graded_turns, first):
        texts = [as_text(exchange.output), *(call.describe() for call in exchange.tool_calls)]
        # Inside JSON, line breaks and quotation marks are escaped, which a judge may or may not copy.
        for value in (exchange.output, *(call.args for call in exchange.tool_calls)):
            texts += _strings(value)
        words += [Quote(turn=turn, text=text) for text in dict.fromkeys(texts) if text.strip()]
    return words


def find_quote(claimed: str, words: list[Quote]) -> Quote | None:
    """Only whitespace, case, how accents are stored and the style of quotation marks may differ."""
    claimed = claimed.strip()
    if not claimed or len(claimed) > MAX_QUOTE_CHARS:
        return None
    if not re.search(r"\w", claimed):
        # Punctuation is found anywhere, so it proves something only where it is the whole answer.
        return next((Quote(turn=said.turn, text=claimed) for said in words if said.text.strip() == claimed), None)
    for form in dict.fromkeys([claimed, normalize("NFC", claimed), normalize("NFD", claimed)]):
        pattern = _pattern(form)
        for said in words:
            if found := pattern.search(said.text):
                return Quote(turn=said.turn, text=found[0])
    return None


def _pattern(claimed: str) -> re.Pattern[str]:
    parts: list[str] = []
    after_word = False
    for piece in _PIECE.finditer(claimed):
        if parts:
            parts.append(r"\s++" if after_word and piece["word"] else r"\s*+")
        parts.append(_ALIKE.get(piece[0]) or re.escape(piece[0]))
        after_word = bool(piece["word"])
    # "I can" is not in "I cannot" or "I can't". Scripts that put no space between words have no such edges.
    start = "(?<![A-Za-z0-9])" if _LATIN.match(claimed[0]) else ""
    end = "(?![A-Za-z0-9]|['\u2019]t\\b)" if _LATIN.match(claimed[-1]) else ""
    return re.compile(start + "".join(parts) + end, re.IGNORECASE)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
