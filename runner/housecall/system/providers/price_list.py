"""Look a model up in the bundled price list, and remember what it said for later runs."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from housecall.errors import UsageError
from housecall.system.files import find_home, write_private
from housecall.system.providers.tariffs import Rates, Tariff

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

_FILE = "prices"


class KnownPrices:
    """A file that is damaged, or was made from another list, counts as empty. No rates mean that there is no price."""

    def __init__(self) -> None:
        self._edition = _edition()
        self._models: dict[str, Sequence[Rates]] = {}
        with suppress(OSError, UsageError):
            seal, _, body = (find_home() / _FILE).read_bytes().partition(b" ")
            if seal == self._seal(body):
                self._models = {name: [Rates(*each) for each in tiers] for name, tiers in json.loads(body).items()}

    def get(self, name: str) -> Sequence[Rates] | None:
        return self._models.get(name)

    def put(self, name: str, tiers: Sequence[Rates]) -> None:
        self._models[name] = tiers
        body = json.dumps(self._models).encode()
        with suppress(OSError, UsageError):
            write_private(find_home() / _FILE, b"%s %s" % (self._seal(body), body))

    def _seal(self, body: bytes) -> bytes:
        return hashlib.sha256(self._edition + body).hexdigest().encode()


def _edition() -> bytes:
    """Changes with the installed list, and with our reading of it."""
    library = find_spec("genai_prices")
    files = [Path(__file__).with_name("price_list.py")]
    files += sorted(Path(library.origin).parent.glob("*.py")) if library and library.origin else []
    return ascii([(str(file), (status := file.stat()).st_size, status.st_mtime_ns) for file in files]).encode()


# Our names of providers, litellm's among them, and the list's. For any other the list is not even imported.
LISTED_AS = {
    **{name: name for name in ("openai", "anthropic", "deepseek", "cohere", "mistral", "groq", "openrouter", "azure")},
    **{name: name for name in ("cerebras", "databricks", "novita", "together", "fireworks")},
    "gemini": "google",
    "vertex_ai": "google",
    "bedrock": "aws",
    "xai": "x-ai",
    "together_ai": "together",
    "fireworks_ai": "fireworks",
    "moonshot": "moonshotai",
}
# No run lasts longer, so no price that applies to it is missed.
_HOURS_AHEAD = 25


def look_up(provider: str, model_id: str) -> Tariff | None:
    """Call it in a thread: it may import the list, which takes a tenth of a second and 10 MB."""
    known, name = KnownPrices(), f"{provider}/{model_id}"
    if (tiers := known.get(name)) is not None:
        return Tariff.fixed(tiers) if tiers else None

    from genai_prices.data import providers

    listed = next((each for each in providers if each.id == LISTED_AS[provider]), None)
    info = listed.find_model(model_id.lower(), all_providers=providers) if listed else None
    tariff = _tariff(info, model_id) if info else None
    # A list of prices is one that changes with the date or the hour.
    if not (info and isinstance(info.prices, list)):
        known.put(name, tariff.current() if tariff else [])
    return tariff


def _tariff(info: "ModelInfo", model_id: str) -> Tariff | None:
    now = datetime.now(UTC)
    coming = [info.get_prices(now + timedelta(hours=hours)) for hours in range(_HOURS_AHEAD + 1)]
    # An entry without rates may be free or merely unpriced. Only OpenRouter's suffix says which.
    if not model_id.endswith(":free") and any(None in (each.input_mtok, each.output_mtok) for each in coming):
        return None
    tiers = {id(prices): _tiers(prices) for prices in coming}

    def current() -> list[Rates]:
        prices = info.get_prices(datetime.now(UTC))
        return tiers.get(id(prices)) or _tiers(prices)

    return Tariff(current, [*tiers.values()])


def _tiers(prices: "ModelPrice") -> list[Rates]:
    """Plain numbers, since the library's own calculation checks its units anew on every call."""
    paid_in = prices.input_mtok
    parts = [
        paid_in,
        prices.output_mtok,
        paid_in if prices.cache_read_mtok is None else prices.cache_read_mtok,
        paid_in if prices.cache_write_mtok is None else prices.cache_write_mtok,
        prices.requests_kcount,
    ]
    starts = sorted({-1, *(tier.start for part in parts for tier in getattr(part, "tiers", ()))})
    return [Rates(start, *map(_rate_above(start), parts)) for start in starts]


def _rate_above(start: int) -> Callable[["Decimal | TieredPrices | None"], float]:
    def rate(price: "Decimal | TieredPrices | None") -> float:
        if price is None or isinstance(price, Decimal):
            return float(price or 0)
        return float(next((tier.price for tier in reversed(price.tiers) if tier.start <= start), price.base))

    return rate
