"""Drivers choose what is said next. Like a target, a driver is never given what is expected."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, NamedTuple, Protocol

from housecall.behaviors.simulated_user import SimulatedUser
from housecall.protocol.results.trials import Exchange, Usage
from housecall.protocol.suite.cases import Case
from housecall.protocol.suite.spec import RunSpec
from housecall.system.providers.client import ModelClient


class Driver(Protocol):
    @property
    def usage(self) -> Usage | None:
        """What choosing the turns has cost so far."""

    async def next_input(self, transcript: Sequence[Exchange]) -> Any | None:
        """Text or a JSON object, or None to end the conversation."""

    def may_go_on(self, transcript: Sequence[Exchange]) -> bool:
        """False if `next_input` is sure to end the conversation, and at no cost."""


@dataclass(slots=True)
class Script:
    """Says the case's inputs in order."""

    inputs: Sequence[Any]
    usage: None = None

    async def next_input(self, transcript: Sequence[Exchange]) -> Any | None:
        return self.inputs[len(transcript)] if self.may_go_on(transcript) else None

    def may_go_on(self, transcript: Sequence[Exchange]) -> bool:
        return len(transcript) < len(self.inputs)


@dataclass(frozen=True)
class StopOnFailure:
    """Goes on to a further turn only if the last one has passed."""

    inner: Driver
    passed: Callable[[Sequence[Exchange]], Awaitable[bool]]

    @property
    def usage(self) -> Usage | None:
        return self.inner.usage

    async def next_input(self, transcript: Sequence[Exchange]) -> Any | None:
        message = await self.inner.next_input(transcript)
        return message if message is None or not transcript or await self.passed(transcript) else None

    def may_go_on(self, transcript: Sequence[Exchange]) -> bool:
        return self.inner.may_go_on(transcript)


class Feedback(NamedTuple):
    """What a visible check that failed has printed."""

    check: str
    output: str
    advisory: bool


@dataclass
class Refinement:
    """After the task, sends failed checks back to the agent, until only advisory ones fail or the rounds run out."""

    task: Driver
    review: Callable[[Sequence[Exchange]], Awaitable[list[Feedback]]]
    rounds: int
    round: int = 1

    @property
    def usage(self) -> Usage | None:
        return self.task.usage

    async def next_input(self, transcript: Sequence[Exchange]) -> Any | None:
        if self.round == 1 and (message := await self.task.next_input(transcript)) is not None:
            return message
        failed = await self.review(transcript) if self.round < self.rounds else []
        if all(each.advisory for each in failed):
            return None
        self.round += 1
        listed = (f"{each.check}{' (advisory)' if each.advisory else ''}:\n{each.output}" for each in failed)
        return files(__package__).joinpath("refine.txt").read_text("utf-8").format(feedback="\n\n".join(listed))

    def may_go_on(self, transcript: Sequence[Exchange]) -> bool:
        return self.round < self.rounds


def driver_for(spec: RunSpec, case: Case, client: ModelClient, conceal: Callable[[str], str] = str) -> Driver:
    if not case.scenario:
        return Script(case.inputs)
    if (model := spec.simulated_user or spec.judge) is None:
        raise TypeError("a run with a scenario and no model is refused before it starts")
    return SimulatedUser(case.scenario, case.history, client, model, conceal)
