"""The kinds of check that look at a trial's workspace, or run something in it."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from housecall.protocol.base import FilledText, Text
from housecall.protocol.checks.matching.values import read_pattern
from housecall.protocol.suite.checks.base import CheckKind
from housecall.protocol.suite.files import FileTexts, RelativePath
from housecall.protocol.suite.models import Seconds
from housecall.protocol.text import clip


class WorkspaceCheck(CheckKind):
    pass


class FileCheck(WorkspaceCheck):
    foreign_safe = True
    path: RelativePath

    def describe(self) -> str:
        return f"{self.type} {self.path}"


class FileExistsCheck(FileCheck):
    type: Literal["file_exists"] = "file_exists"


class FileNotEmptyCheck(FileCheck):
    type: Literal["file_not_empty"] = "file_not_empty"


class FileContainsCheck(FileCheck):
    type: Literal["file_contains"] = "file_contains"
    value: Annotated[Text, Field(min_length=1)]

    def describe(self) -> str:
        return f"{self.path} contains {clip(self.value, 200)}"


class FileMatchesCheck(FileCheck):
    """With `absent`, the file exists and has no match. `negate` would also pass a missing file."""

    type: Literal["file_matches"] = "file_matches"
    value: Text
    absent: bool = False

    @field_validator("value")
    @classmethod
    def _is_a_pattern(cls, value: str) -> str:
        read_pattern(value)
        return value

    def describe(self) -> str:
        return f"{self.path} {'does not match' if self.absent else 'matches'} {clip(self.value, 200)}"


class RunningCheck(WorkspaceCheck):
    """`files` are written before it runs. An `advisory` check is reported and fed back, and never fails a trial."""

    run: FilledText
    files: FileTexts = {}
    held_out: bool = False
    advisory: bool = False
    timeout: Seconds = 120

    @model_validator(mode="after")
    def _counts_if_held_out(self) -> Self:
        if self.held_out and self.advisory:
            raise ValueError('a held-out check decides the score, so it cannot be "advisory". Remove one of the two')
        return self

    @property
    def title(self) -> str:
        return self.name or (f"held-out {super().title}" if self.held_out else super().title)


class CommandCheck(RunningCheck):
    type: Literal["command"] = "command"


class TestsCheck(RunningCheck):
    """`report` is where the command writes its JUnit file, if it cannot be told by HOUSECALL_TEST_REPORT."""

    type: Literal["tests"] = "tests"
    report: RelativePath | None = None
