"""A gym's config.yaml: its models, its runners, and the scenarios that each pair is given."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from housecall.integrations.foreign_files import Loose, as_name
from housecall.protocol.base import Name
from housecall.protocol.suite.agent_target import Program
from housecall.protocol.suite.checks.base import one_or_more
from housecall.protocol.text import clip, suggest
from housecall.protocol.wire.providers import is_provider_name
from housecall.suites.document import Document, SuiteError, Where, quote
from housecall.suites.formats.scalars import settle
from housecall.suites.validation import validate

# So that an accent or a space that is typed in another way still names the same.
Label = Annotated[Name, AfterValidator(as_name)]
Names = Annotated[list[Label], BeforeValidator(one_or_more)]


def _provider(name: str) -> str:
    if not is_provider_name(name):
        raise ValueError(f"{quote(name)} cannot name a provider. Write one such as anthropic or ollama")
    return name


class GymModel(Loose):
    name: Label
    provider: Annotated[Name, AfterValidator(_provider)]
    model: Name

    @property
    def full_name(self) -> str:
        return f"{self.provider}/{self.model.strip()}"


class GymRunner(Loose):
    """The gym itself knows the first three types, and no `use_login`."""

    name: Label
    type: Literal["goose", "opencode", "pi", "codex", "claude-code", "command"]
    bin: Program | None = None
    extensions: Names | None = None
    use_login: bool = False
    stdio: Annotated[list[Program], BeforeValidator(one_or_more)] = []


class Row(Loose):
    """A list that is left out means all."""

    scenario: Label
    models: Names | None = None
    runners: Names | None = None


class Config(Loose):
    models: Annotated[list[GymModel], Field(min_length=1)]
    runners: Annotated[list[GymRunner], Field(min_length=1)]
    matrix: list[Row] = []

    def gives(self, scenario: str, model: GymModel, runner: GymRunner) -> bool:
        return not self.matrix or any(
            row.scenario == scenario
            and (row.models is None or model.name in row.models)
            and (row.runners is None or runner.name in row.runners)
            for row in self.matrix
        )


def read_config(document: Document) -> Config:
    """Raises SuiteError."""
    config = validate(Config, settle(document), document.say)
    if faults := [document.say(where, message) for where, message in _faults(config)]:
        raise SuiteError(faults)
    return config


def _faults(config: Config) -> Iterator[tuple[Where, str]]:
    defined: dict[str, list[Any]] = {"model": config.models, "runner": config.runners}
    for noun, entries in defined.items():
        key, names = f"{noun}s", [entry.name for entry in entries]
        for index, name in enumerate(names):
            if name in names[:index]:
                yield (key, index, "name"), f"two {key} are named {quote(name)}. Rename one."
        for index, row in enumerate(config.matrix):
            for place, name in enumerate(getattr(row, key) or ()):
                if name not in names:
                    yield ("matrix", index, key, place), unknown(noun, name, names)


def unknown(noun: str, name: str, known: Collection[str]) -> str:
    advice = suggest(name, known)
    nearest = f"{advice} " if advice.endswith('"?') else ""
    return f"unknown {noun} {quote(name)}. {nearest}The known ones: {clip(', '.join(known), 600)}."
