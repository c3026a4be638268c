"""A background loop that outlives its own failures, and shows them."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from housecall_server.signals import Signals

log = logging.getLogger(__name__)


@dataclass
class Loop:
    """Calls `step` whenever `topic` is signalled, and at least every `interval`. /readyz reports `failing`."""

    name: str
    step: Callable[[], Awaitable[None]]
    interval: float
    topic: str = ""
    failing: bool = False

    async def run(self, signals: Signals) -> None:
        with signals.listen(self.topic) as listener:
            while not signals.closing:
                await self.run_once()
                await listener.wait(self.interval)

    async def run_once(self) -> None:
        try:
            await self.step()
        except Exception:
            if not self.failing:
                log.exception("The %s failed, and will keep trying.", self.name)
            self.failing = True
        else:
            if self.failing:
                log.warning("The %s works again.", self.name)
            self.failing = False
