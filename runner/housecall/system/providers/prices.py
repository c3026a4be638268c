"""Which prices apply to a model: the suite's own, the bundled list's, or none."""

import asyncio
from collections.abc import Iterable
from functools import lru_cache

from housecall.errors import UsageError
from housecall.protocol.suite.models import Model, Price
from housecall.system.providers import price_list
from housecall.system.providers.endpoints import split_name
from housecall.system.providers.tariffs import Rates, Tariff


class Prices:
    """Looks each name up once."""

    def __init__(self) -> None:
        self._listed: dict[str, Tariff | None] = {}
        self._looking = asyncio.Lock()

    async def of(self, model: Model) -> Tariff | None:
        if model.price:
            return _written(model.price)
        if model.name not in self._listed:
            async with self._looking:
                if model.name not in self._listed:
                    self._listed[model.name] = await asyncio.to_thread(_listed, model)
        return self._listed[model.name]


def require_prices(models: Iterable[Model]) -> None:
    """Raise UsageError, with a line for each model whose calls a budget could not count. Call it in a thread."""
    if unknown := [no_price(model) for model in models if not (model.price or _listed(model))]:
        raise UsageError("\n".join(dict.fromkeys(unknown)))


def no_price(model: Model) -> str:
    return (
        f"The price of {model.name} is unknown, so max_cost (--max-cost) cannot be kept. Give the model its price in "
        "US dollars a million tokens, as in {name: ..., price: {input: 0.15, output: 0.6}}, or 0 if it is free. "
        "Or run without the cap."
    )


def _listed(model: Model) -> Tariff | None:
    provider, model_id = split_name(model.name)
    return price_list.look_up(provider.name, model_id) if provider.name in price_list.LISTED_AS else None


@lru_cache(maxsize=64)
def _written(price: Price) -> Tariff:
    cached, cache_write = (price.input if rate is None else rate for rate in (price.cached, price.cache_write))
    return Tariff.fixed([Rates(-1, price.input, price.output, cached, cache_write)])
