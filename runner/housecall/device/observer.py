"""What a runner tells the person who started it."""

import asyncio
from typing import Protocol

from housecall.device.lease import Lease
from housecall.stats.states import State


class Observer(Protocol):
    async def admitted(self, lease: Lease, draining: asyncio.Event) -> None:
        """Nothing of the run is executed until this returns. Heartbeats go on meanwhile."""

    def began(self, doing: str, trials: int, done: int) -> None:
        """An attempt begins, with `done` of its trials already stored."""

    def finished(self, case_id: str, outcome: State) -> None: ...

    def ended(self) -> None: ...

    def say(self, message: str) -> None:
        """Something is not as it should be."""

    def note(self, message: str) -> None: ...
