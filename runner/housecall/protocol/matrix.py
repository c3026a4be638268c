"""Coding agents times models, as a suite abbreviates its targets."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from housecall.protocol.agent_target import AgentTarget
from housecall.protocol.base import Name, Spec
from housecall.protocol.check_kind import one_or_more

MAX_TARGETS = 100


def _from_name(value: Any) -> Any:
    return {"agent": value} if isinstance(value, str) else value


class Matrix(Spec):
    agents: Annotated[
        list[Annotated[AgentTarget, BeforeValidator(_from_name)]], Field(min_length=1), BeforeValidator(one_or_more)
    ]
    models: Annotated[list[Name], Field(min_length=1), BeforeValidator(one_or_more)]

    @model_validator(mode="after")
    def _expands(self) -> Self:
        if len(self.agents) * len(self.models) > MAX_TARGETS:
            raise ValueError(f"a matrix has at most {MAX_TARGETS} targets. Leave out agents or models")
        if any(agent.model for agent in self.agents):
            raise ValueError('in a matrix, every agent gets every model. Move its "model" under "models"')
        if twice := next((name for name in self.models if self.models.count(name) > 1), None):
            raise ValueError(f'"{twice}" is listed twice. Remove one')
        try:
            self.targets()
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        return self

    def targets(self) -> dict[str, AgentTarget]:
        """Model by model, so that a local one stays loaded. An agent that is listed again gets a number."""
        kinds = [agent.agent for agent in self.agents]
        names = [
            f"{kind}-{kinds[: at + 1].count(kind)}" if kind in kinds[:at] else kind for at, kind in enumerate(kinds)
        ]
        return {
            f"{name}:{model}": AgentTarget.model_validate(agent.as_written() | {"model": model})
            for model in self.models
            for name, agent in zip(names, self.agents, strict=True)
        }
