"""One turn's tokens and cost, from what an agent reports."""

from housecall.protocol.results import COST_DIGITS, Usage
from housecall.providers.rates import Tariff
from housecall.targets.agents.turn import Turn

_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")


def tokens(fresh: int, output: int, cached: int = 0, written: int = 0, cost: float | None = None) -> Usage:
    """For agents whose count of the input leaves out what was read from the cache and written to it."""
    return Usage(
        calls=1,
        input_tokens=fresh + cached + written,
        output_tokens=output,
        cached_tokens=cached,
        cache_write_tokens=written,
        cost_usd=cost,
    )


class Meter:
    """Turns a conversation's running total into each turn's part."""

    def __init__(self) -> None:
        self.total = Usage()

    def since_last(self, total: Usage) -> Usage | None:
        if not (total.input_tokens or total.output_tokens):
            return None
        before, self.total = self.total, total
        if total.input_tokens < before.input_tokens:  # it has begun to count afresh
            before = Usage()
        counts = {name: max(getattr(total, name) - getattr(before, name), 0) for name in _COUNTS}
        cost = round((total.cost_usd or 0) - (before.cost_usd or 0), COST_DIGITS)
        return Usage(calls=1, cost_usd=cost if cost > 0 else None, **counts)


def spent(turn: Turn, tariff: Tariff | None, *, believe: bool) -> Usage | None:
    """The cost is the agent's own where we `believe` it, else the tariff's, else unknown."""
    parts = list(turn.requests.values())
    if turn.total is not None:
        parts = [turn.total.model_copy(update={"calls": max(len(parts), 1)})]
        tariff = tariff and _lowest_tier(tariff)
    costs = [(part.cost_usd if believe else None) or (tariff.cost(part) if tariff else None) for part in parts]
    priced = [part.model_copy(update={"cost_usd": cost}) for part, cost in zip(parts, costs, strict=True)]
    return sum(priced, Usage()) if priced else None


def _lowest_tier(tariff: Tariff) -> Tariff:
    """Dearer rates are for one long request, which a sum does not show."""
    return Tariff(lambda: tariff.current()[:1], tariff.possible)
