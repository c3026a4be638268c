"""The part of assert-ai's configuration that a server may send. It has no key for code, a sandbox or a path."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from housecall.protocol.base import Name, Spec, Text
from housecall.protocol.limits import MAX_CONCURRENCY
from housecall.protocol.suite.behaviors import Prose, TurnCount

ASSERT_AI = "assert-ai"

# assert-ai loads the nearest .env above its folder. An empty one in the bundle ends that search.
BUNDLE = {".env": ""}

FolderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$", max_length=200)]


def harness_calls(prompts: int, scenarios: int, max_turns: int) -> int:
    """About how many model calls a run makes. It writes five cases a call at most, and spends every turn."""
    return 2 + math.ceil(prompts / 5) + math.ceil(scenarios / 5) + scenarios * max_turns + prompts + scenarios


class HarnessModel(Spec):
    name: Name
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Field(gt=0)] | None = None
    reasoning_effort: Name | None = None


class HarnessBehavior(Spec):
    name: FolderName
    description: Prose


class Systematize(Spec):
    web_search: Literal[False]
    behavior_category_count: Annotated[int, Field(ge=1, le=100)]


class Sample(Spec):
    sample_size: Annotated[int, Field(ge=1, le=10_000)]


class Samples(Spec):
    prompt: Sample | None = None
    scenario: Sample | None = None

    @model_validator(mode="after")
    def _has_cases(self) -> Self:
        if not (self.prompt or self.scenario):
            raise ValueError('needs "prompt" or "scenario"')
        return self


class Endpoint(Spec):
    """For third-party runners. Ours puts its own adapter here, and never calls this address."""

    endpoint: Text


class Tester(Spec):
    """Present when there are scenarios. The default model plays the user."""


class Inference(Spec):
    target: Endpoint | None = None
    tester: Tester | None = None
    max_turns: TurnCount
    concurrency: Annotated[int, Field(ge=1, le=MAX_CONCURRENCY)]


class Judge(Spec):
    model: HarnessModel


class Pipeline(Spec):
    systematize: Systematize
    test_set: Samples
    inference: Inference
    judge: Judge


class HarnessSpec(Spec):
    suite: FolderName
    run: FolderName
    behavior: HarnessBehavior
    context: Annotated[Text, Field(max_length=20_000)] | None = None
    default_model: HarnessModel
    pipeline: Pipeline

    @property
    def case_count(self) -> int:
        samples = self.pipeline.test_set
        return sum(sample.sample_size for sample in (samples.prompt, samples.scenario) if sample)

    @property
    def model_names(self) -> list[str]:
        return list(dict.fromkeys([self.default_model.name, self.pipeline.judge.model.name]))
