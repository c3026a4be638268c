"""A team's behaviors, and the settings with which they are run."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from housecall.protocol.base import Envelope, Name, Share, Spec, Text
from housecall.protocol.behaviors import (
    DEFAULT_MAX_TURNS,
    DEFAULT_PROMPTS,
    DEFAULT_SCENARIOS,
    CaseCount,
    Engine,
    Prose,
    TurnCount,
)
from housecall.protocol.default_model import DEFAULT_MODEL
from housecall.protocol.limits import MAX_CONCURRENCY
from housecall.protocol.models import Model


class EvalSettings(Spec):
    """`model` writes the cases and plays the user, and judges too unless there is a `judge_model`."""

    model: Name = DEFAULT_MODEL
    judge_model: Name | None = None
    prompts: CaseCount = DEFAULT_PROMPTS
    scenarios: CaseCount = DEFAULT_SCENARIOS
    max_turns: TurnCount = DEFAULT_MAX_TURNS
    concurrency: Annotated[int, Field(ge=1, le=MAX_CONCURRENCY)] = 8
    engine: Engine = "housecall"
    context: Annotated[Text, Field(max_length=20_000)] = ""
    min_pass_rate: Share | None = None

    def overridden_by(self, other: "EvalSettings | None") -> "EvalSettings":
        """Key by key: only what `other` spells out counts."""
        return EvalSettings.model_validate(self.as_written() | (other.as_written() if other else {}))

    def models(self) -> list[Model]:
        return [Model(name=name) for name in dict.fromkeys([self.model, self.judge_model or self.model])]


class TeamBehavior(Envelope):
    id: str
    name: str
    title: str
    description: str
    enabled: bool
    built_in: bool = False
    group: str | None = None


class TeamBehaviors(Envelope):
    behaviors: list[TeamBehavior]


class NewBehavior(Spec):
    """The name and the title each stand in for the other."""

    name: Name | None = None
    title: Name | None = None
    description: Prose
    enabled: bool = True

    @model_validator(mode="after")
    def _is_called_something(self) -> Self:
        if not (self.name or self.title):
            raise ValueError('a behavior needs a "name" or a "title"')
        return self


class BehaviorChange(Spec):
    """What is left out stays. A name never changes, since a behavior's runs are listed under it."""

    enabled: bool | None = None
    title: Name | None = None
    description: Prose | None = None
