"""A scenario as a case, and the scenarios that lie beside a configuration."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from housecall.protocol.agent_target import TURN_SECONDS
from housecall.protocol.base import FilledText, Name, Text
from housecall.protocol.cases import Case, Turn
from housecall.protocol.check_kind import one_or_more
from housecall.protocol.checks import AnyCheck, MaxSecondsCheck
from housecall.protocol.files import FileTexts
from housecall.suites.document import Document, Where
from housecall.suites.explain import validate
from housecall.suites.foreign import Loose, as_name
from housecall.suites.gym.rules import Rule
from housecall.suites.problems import SuiteError, quote
from housecall.suites.read import read_document
from housecall.suites.scalars import settle

_FOLDERS = ("scenarios", "suite/scenarios")
_NO_RULES = 'this scenario has no rules, so any agent that ends cleanly passes it. Add some under "validate".'


class _Turn(Loose):
    prompt: FilledText
    rules: list[Rule] = Field([], alias="validate")


class _Scenario(Loose):
    name: Name
    description: Any = None
    tags: Annotated[list[Name], BeforeValidator(one_or_more)] = []
    setup: FileTexts = {}
    prompt: Text = ""
    rules: list[Rule] = Field([], alias="validate")
    turns: list[_Turn] = []

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.turns and not self.prompt.strip():
            raise ValueError('a scenario needs "prompt", or "turns" for a conversation')
        return self

    def placed_rules(self) -> list[tuple[Where, Rule]]:
        """Those that count."""
        lists: dict[Where, list[Rule]] = {("turns", index): turn.rules for index, turn in enumerate(self.turns)}
        return [
            ((*where, "validate", index), rule)
            for where, rules in (lists or {(): self.rules}).items()
            for index, rule in enumerate(rules)
        ]


def read_scenario(document: Document) -> tuple[Case, list[str]]:
    """The case, and warnings. Raises SuiteError."""
    scenario = validate(_Scenario, settle(document) | {"name": name_of(document)}, document.say)
    talk: dict[str, Any]
    if scenario.turns:
        talk = {"turns": [Turn(input=turn.prompt, checks=_checks(turn.rules)) for turn in scenario.turns]}
    else:
        talk = {"input": scenario.prompt, "checks": _checks(scenario.rules)}
    if not scenario.placed_rules():
        talk["checks"] = [MaxSecondsCheck(name="ends cleanly and in time", value=TURN_SECONDS)]
    case = Case(id=scenario.name, tags=scenario.tags, setup=scenario.setup, **talk)
    return case, [*document.warnings, *(document.say(where, doubt) for where, doubt in _doubts(scenario))]


def _checks(rules: list[Rule]) -> list[AnyCheck]:
    return [rule.as_check() for rule in rules]


def _doubts(scenario: _Scenario) -> Iterator[tuple[Where, str]]:
    yield from scenario.unknown_keys()
    rules = scenario.placed_rules()
    yield from ((where, doubt) for where, rule in rules if (doubt := rule.doubt()))
    for key, given in (("prompt", scenario.prompt), ("validate", scenario.rules)):
        if scenario.turns and given:
            yield (key,), f'"{key}" is ignored beside "turns". Move it into a turn.'
    if not rules:
        yield (), _NO_RULES


def name_of(document: Document) -> str:
    """A scenario without a name is called as its file is."""
    if not isinstance(document.value, dict):
        found = "is empty" if document.value is None else "is not a scenario"
        raise SuiteError(document.say((), f'this file {found}. Give it "name", "prompt" and "validate", or move it.'))
    name = document.value.get("name")
    if isinstance(name, list | dict):
        raise SuiteError(document.say(("name",), '"name" must be text. Put it in quotes.'))
    return as_name(str(name or "")) or as_name(document.file.path.stem)


def find_scenarios(config: Path) -> dict[str, Document]:
    """By name, in the order of their files. Raises SuiteError."""
    folders = [config.parent / name for name in _FOLDERS]
    found: dict[str, Document] = {}
    for path in (path for folder in folders for path in sorted(folder.glob("[!.]*"))):
        if path.suffix.lower() not in (".yaml", ".yml"):
            continue
        document = read_document(path)
        if (first := found.setdefault(name := name_of(document), document)) is not document:
            message = f"the scenario {quote(name)} is also in {first.file.path}. Rename one."
            raise SuiteError(document.say(("name",), message))
    if not found:
        raise SuiteError(f"{config}: it has no scenarios. Put their .yaml files in {folders[0]} or {folders[1]}.")
    return found
