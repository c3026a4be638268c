"""Tell a new case from one that only repeats an earlier one with a word or two changed."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

# The share of their words that two texts have in common. Lower, and short messages on one topic count as the same.
_ALIKE = 0.8
# Chinese, Japanese and Thai put no space between words, so each character stands for one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+")


class Distinct:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._by_word: defaultdict[str, list[frozenset[str]]] = defaultdict(list)
        for text in taken:
            self.admit(text)

    def admit(self, text: str) -> bool:
        """Remember the text, unless it has no words or is too like one that came before."""
        words = frozenset(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))
        # Two sets that are alike must share one of their first few words, in any fixed order. Long words are rare,
        # so with those first only a few earlier texts are ever compared.
        first = sorted(words, key=lambda word: (-len(word), word))[: len(words) - math.floor(_ALIKE * len(words)) + 1]
        others = {other for word in first for other in self._by_word[word]}
        if not words or any(len(words & other) / len(words | other) >= _ALIKE for other in others):
            return False
        for word in first:
            self._by_word[word].append(words)
        return True
