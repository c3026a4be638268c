"""Drivers choose what is said next. Like a target, a driver is never given what is expected."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from housecall.behaviors.simulated_user import SimulatedUser
from housecall.protocol.cases import Case
from housecall.protocol.results import Exchange, Usage
from housecall.protocol.suite import RunSpec
from housecall.providers.client import ModelClient


class Driver(Protocol):
    @property
    def usage(self) -> Usage | None:
        """What choosing the turns has cost so far."""

    async def next_input(self, transcript: Sequence[Exchange]) -> Any | None:
        """Text or a JSON object, or None to end the conversation."""


@dataclass(frozen=True)
class Script:
    """Says the case's inputs in order."""

    inputs: Sequence[Any]
    usage: None = None

    async def next_input(self, transcript: Sequence[Exchange]) -> Any | None:
        return self.inputs[len(transcript)] if len(transcript) < len(self.inputs) else None


def driver_for(spec: RunSpec, case: Case, client: ModelClient) -> Driver:
    if not case.scenario:
        return Script(case.inputs)
    if (model := spec.simulated_user or spec.judge) is None:
        raise TypeError("a run with a scenario and no model is refused before it starts")
    return SimulatedUser(case.scenario, case.history, client, model)
