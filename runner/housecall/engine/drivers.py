"""Drivers choose what is said next. Like a target, a driver is never given what is expected."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from housecall.protocol.results import Exchange


class Driver(Protocol):
    async def next_input(self, transcript: Sequence[Exchange]) -> Any | None:
        """Text or a JSON object, or None to end the conversation."""


@dataclass(frozen=True)
class Script:
    """Says the case's inputs in order."""

    inputs: Sequence[Any]

    async def next_input(self, transcript: Sequence[Exchange]) -> Any | None:
        return self.inputs[len(transcript)] if len(transcript) < len(self.inputs) else None
