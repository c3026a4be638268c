"""What the price list said of a model before, kept in the home so that a later run need not import the list."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from housecall.errors import UsageError
from housecall.home import find_home, write_private
from housecall.providers.rates import Rates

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
