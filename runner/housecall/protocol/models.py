"""A language model and its settings, as a suite names it."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from housecall.protocol.base import Name, Spec, Text
from housecall.protocol.limits import MAX_DEADLINE_SECONDS

Seconds = Annotated[float, Field(gt=0, le=MAX_DEADLINE_SECONDS)]


class Model(Spec):
    """A setting that is left out is not sent, since providers refuse different ones."""

    name: Name
    system: Text | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Field(gt=0)] | None = None
    reasoning_effort: Name | None = None
    timeout: Seconds | None = None
    requests_per_minute: Annotated[float, Field(gt=0)] | None = None
    retries: Annotated[int, Field(ge=0, le=20)] | None = None


def _from_name(value: Any) -> Any:
    if isinstance(value, list):
        raise ValueError("must be one model, such as openai/gpt-4o-mini")
    return {"name": value} if isinstance(value, str) else value


ModelRef = Annotated[Model, BeforeValidator(_from_name)]
