"""The kinds of check, as a suite defines them. One that could not fail is refused here."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from housecall.protocol.base import Count, FilledText, Json, JsonObject, Label, Name, Spec, Text
from housecall.protocol.checks.matching.values import (
    compile_pattern,
    read_needles,
    read_number,
    read_pattern,
    read_schema,
)
from housecall.protocol.suite.behaviors import Categories, Prose
from housecall.protocol.suite.checks.base import CheckKind, Threshold, Weight, one_or_more
from housecall.protocol.suite.checks.workspace import (
    CommandCheck,
    FileContainsCheck,
    FileExistsCheck,
    FileMatchesCheck,
    FileNotEmptyCheck,
    TestsCheck,
)
from housecall.protocol.suite.models import Seconds
from housecall.protocol.suite.panels import JudgeRef
from housecall.protocol.suite.targets import Function
from housecall.protocol.suite.worlds.world import WorldStateCheck
from housecall.protocol.text import as_text, clip


class ValueCheck(CheckKind):
    """Compares the answer with its `value` or, without one, with the case's `expected`."""

    foreign_safe = True
    value: Json = None

    @property
    def needs_expected(self) -> bool:
        return self.value is None

    @model_validator(mode="after")
    def _value_is_usable(self) -> Self:
        if self.value is not None:
            self.accept(self.value)
        return self

    def wanted(self, expected: Any) -> Any:
        """What the answer is compared with, in a case that expects this."""
        return expected if self.value is None else self.value

    def describe(self) -> str:
        return f"{self.type} {'the expected value' if self.value is None else clip(as_text(self.value), 200)}"


class EqualsCheck(ValueCheck):
    type: Literal["equals"] = "equals"
    ignore_case: bool = False


class ContainsCheck(ValueCheck):
    """With `whole`, the text counts only as whole words, as the same number or date, or as the choice that was made."""

    type: Literal["contains"] = "contains"
    ignore_case: bool = False
    any: bool = False
    whole: bool = False

    def accept(self, value: Any) -> None:
        read_needles(value, trim=self.whole)


class RegexCheck(ValueCheck):
    type: Literal["regex"] = "regex"

    def accept(self, value: Any) -> None:
        read_pattern(value)


class NumberCheck(ValueCheck):
    type: Literal["number"] = "number"
    tolerance: Annotated[float, Field(ge=0)] = 0

    def accept(self, value: Any) -> None:
        read_number(value, worked=self.value is None)


class JsonSchemaCheck(CheckKind, serialize_by_alias=True):
    foreign_safe = True
    type: Literal["json_schema"] = "json_schema"
    json_schema: JsonObject = Field(alias="schema")

    @field_validator("json_schema")
    @classmethod
    def _schema_is_valid(cls, schema: dict[str, Any]) -> dict[str, Any]:
        read_schema(schema)
        return schema


def _pattern(value: str) -> str:
    compile_pattern(value)
    return value


class ToolCalledCheck(CheckKind):
    """`args_match` holds a pattern for an argument's text. With `any_turn`, a turn's check counts earlier calls too."""

    foreign_safe = True
    type: Literal["tool_called"] = "tool_called"
    tool: Name
    args: JsonObject = {}
    args_match: dict[str, Annotated[Text, AfterValidator(_pattern)]] = {}
    any_turn: bool = False
    times: Count | None = None
    after: Name | None = None

    @property
    def passes_on_silence(self) -> bool:
        return (self.times == 0) != self.negate

    def describe(self) -> str:
        return f"calls {self.tool}"


class MaxSecondsCheck(CheckKind):
    foreign_safe = True
    type: Literal["max_seconds"] = "max_seconds"
    value: Seconds

    @property
    def passes_on_silence(self) -> bool:
        return True

    def describe(self) -> str:
        return f"answers within {self.value:g} s"


class PythonCheck(CheckKind):
    type: Literal["python"] = "python"
    function: Function
    threshold: Threshold = 0.5


class JudgeCheck(CheckKind):
    """Graded by its own `judge` or, without one, by the suite's."""

    foreign_safe = True
    judge: JudgeRef | None = None

    @property
    def reads_expected(self) -> bool:
        return True


class CriteriaCheck(JudgeCheck):
    """With `credit_plan`, the agent had no tools, and a step that it says it would take counts as taken."""

    type: Literal["criteria"] = "criteria"
    criteria: Annotated[list[FilledText], Field(min_length=1, max_length=100), BeforeValidator(one_or_more)]
    threshold: Threshold = 1
    credit_plan: bool = False

    def describe(self) -> str:
        return "; ".join(self.criteria)


class CorrectCheck(JudgeCheck):
    type: Literal["correct"] = "correct"

    @property
    def needs_expected(self) -> bool:
        return True

    def accept(self, value: Any) -> None:
        if not as_text(value).strip():
            raise ValueError("there is nothing for the judge to compare the answer with")


class GroundedCheck(JudgeCheck):
    type: Literal["grounded"] = "grounded"

    @property
    def reads_expected(self) -> bool:
        return False

    def describe(self) -> str:
        return "claims only what the retrieved context says"


class Dimension(Spec):
    description: FilledText
    weight: Weight = 1


def _from_description(value: Any) -> Any:
    return value if isinstance(value, dict | Dimension) else {"description": value}


_OF_CODE = {
    "correctness": (0.40, "The code does what the task asks, for every input that the task allows."),
    "completeness": (0.25, "Every part of the task is done, with nothing stubbed or fitted to the examples."),
    "code_quality": (0.20, "The code is clear and idiomatic, and no longer than it needs to be."),
    "robustness": (0.15, "Edge cases and bad input are handled sensibly."),
}


class RubricCheck(JudgeCheck):
    """Without `dimensions`, it grades the code that the agent left in its workspace."""

    type: Literal["rubric"] = "rubric"
    dimensions: Annotated[
        dict[Name, Annotated[Dimension, BeforeValidator(_from_description)]], Field(min_length=1, max_length=20)
    ] = Field(default_factory=lambda: {name: Dimension(weight=w, description=d) for name, (w, d) in _OF_CODE.items()})
    threshold: Threshold = 0.7

    def describe(self) -> str:
        scored = (f"{name} (weight {each.weight:g}): {each.description}" for name, each in self.dimensions.items())
        return f"scores {self.threshold:g} on {'; '.join(scored)}"


class BehaviorCheck(JudgeCheck):
    """A case that is tagged `category:ID` is always judged on that category, and on others where they are relevant."""

    type: Literal["behavior"] = "behavior"
    description: Prose
    context: Annotated[Text, Field(max_length=20_000)] = ""
    categories: Categories

    def describe(self) -> str:
        return self.description


class WithheldCheck(CheckKind):
    """What the server sees of a local run's check. Nothing can execute it."""

    type: Literal["withheld"] = "withheld"
    description: Label

    @property
    def reads_expected(self) -> bool:
        return True  # it may, and the device has added the default check if not

    def describe(self) -> str:
        return self.description


AnyCheck = (
    EqualsCheck
    | ContainsCheck
    | RegexCheck
    | NumberCheck
    | JsonSchemaCheck
    | ToolCalledCheck
    | MaxSecondsCheck
    | PythonCheck
    | CriteriaCheck
    | CorrectCheck
    | GroundedCheck
    | RubricCheck
    | BehaviorCheck
    | FileExistsCheck
    | FileNotEmptyCheck
    | FileContainsCheck
    | FileMatchesCheck
    | CommandCheck
    | TestsCheck
    | WorldStateCheck
    | WithheldCheck
)
CheckSpec = Annotated[AnyCheck, Field(discriminator="type")]
