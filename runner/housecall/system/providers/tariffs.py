"""The arithmetic of a model's prices: what a call did cost, and the most that one can."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from housecall.protocol.results.trials import COST_DIGITS, Usage


class Rates(NamedTuple):
    """US dollars a million tokens, for all of a call whose input is longer than `above` tokens."""

    above: int
    input: float
    output: float
    cached: float
    cache_write: float
    thousand_requests: float = 0


@dataclass(frozen=True)
class Tariff:
    """Rates by the length of the input, shortest first: those of this moment, and all that a run may meet."""

    current: Callable[[], Sequence[Rates]]
    possible: Sequence[Sequence[Rates]]

    @classmethod
    def fixed(cls, tiers: Sequence[Rates]) -> Self:
        return cls(lambda: tiers, [tiers])

    def cost(self, usage: Usage) -> float | None:
        """None if the provider did not say how many tokens it took, unless they are free."""
        rates = next(each for each in reversed(self.current()) if usage.input_tokens > each.above)
        if not usage.input_tokens and any(rates[1:]):
            return None
        cached = min(usage.cached_tokens, usage.input_tokens)
        written = min(usage.cache_write_tokens, usage.input_tokens - cached)
        millionths = (
            (usage.input_tokens - cached - written) * rates.input
            + cached * rates.cached
            + written * rates.cache_write
            + usage.output_tokens * rates.output
        )
        return round(millionths / 1e6 + rates.thousand_requests / 1000, COST_DIGITS)

    def worst_case(self, input_tokens: int, output_tokens: int) -> float:
        """For a call with at most this many tokens."""
        return max(
            (input_tokens * max(rates.input, rates.cached, rates.cache_write) + output_tokens * rates.output) / 1e6
            + rates.thousand_requests / 1000
            for tiers in self.possible
            for rates in tiers
            if input_tokens > rates.above
        )
