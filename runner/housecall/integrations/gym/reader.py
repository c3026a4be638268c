"""Recognize a gym's configuration or a single scenario, and read it as runs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from housecall.integrations.foreign_files import as_name, make_run
from housecall.integrations.gym.config import Config, read_config, set_up_runner, unknown
from housecall.integrations.gym.scenarios import find_scenarios, name_of, read_scenario
from housecall.protocol.checks.matching.values import comparable
from housecall.protocol.limits import DEFAULT_DEADLINE_SECONDS, MAX_DEADLINE_SECONDS
from housecall.protocol.suite.agent_target import TURN_SECONDS
from housecall.protocol.suite.cases import Case
from housecall.protocol.suite.spec import RunSpec
from housecall.protocol.suite.targets import NamedTarget
from housecall.protocol.text import clip, quote
from housecall.suites.document import Document, SuiteError, first_few
from housecall.suites.load import LoadedSuite
from housecall.suites.overrides import Overrides
from housecall.suites.readers import Reader, SuitePath

_OURS = frozenset({"cases", "behavior", "target", "targets", "checks"})
_OF_A_SCENARIO = frozenset({"prompt", "turns", "validate"})
_WORKPLACE = {"world": "workplace"}


class GymReader(Reader):
    def recognizes(self, given: SuitePath) -> bool:
        written = given.document and given.document.value
        if not isinstance(written, dict) or _OURS & written.keys():
            return False
        return _is_config(written) or bool(_OF_A_SCENARIO & written.keys())

    def read(self, given: Sequence[SuitePath], overrides: Overrides, project: Path | None) -> list[LoadedSuite]:
        return [_read_gym(each.document, overrides) for each in given if each.document]


def _is_config(written: dict[str, Any]) -> bool:
    return "runners" in written or ("models" in written and isinstance(written.get("matrix"), list))


def _read_gym(document: Document, overrides: Overrides) -> LoadedSuite:
    """Raises SuiteError. A `--target` takes the place of a configuration's models and runners."""
    folder = document.file.path.parent.resolve()
    if _is_config(document.value):
        gym = _GymFile(document, overrides, as_name(folder.name) or "gym")
        config = read_config(document)
        cases = gym.cases(gym.scenarios_of(config))
        runs = list(gym.matrix(config, cases)) if overrides.target is None else [gym.one_target(cases)]
    else:
        gym = _GymFile(document, overrides, name_of(document))
        runs = [gym.one_target(gym.cases({gym.suite: document}))]
    if not runs:
        raise SuiteError(
            document.say(("matrix",), "the matrix has no cell that is selected. Drop a filter, or add one.")
        )
    names = choose("--only-target", "run", overrides.only_targets, (run.run for run in runs))
    return LoadedSuite(gym.suite, folder, [run for run in runs if run.run in names], first_few(gym.warnings))


@dataclass
class _GymFile:
    document: Document
    overrides: Overrides
    suite: str
    warnings: list[str] = field(default_factory=list)

    def scenarios_of(self, config: Config) -> dict[str, Document]:
        """In the matrix's order. An unknown scenario is an error, or a warning if `--case` leaves it out."""
        say, found = self.document.say, find_scenarios(self.document.file.path)
        self.warnings += [*self.document.warnings, *(say(*each) for each in config.unknown_keys())]
        faults: list[str] = []
        for index, row in enumerate(config.matrix):
            if row.scenario not in found:
                messages = faults if is_chosen(row.scenario, self.overrides.cases) else self.warnings
                messages.append(say(("matrix", index, "scenario"), unknown("scenario", row.scenario, found)))
        if faults:
            advice = "Add its file or correct the name, or choose among the known scenarios with --case."
            raise SuiteError([*faults, say(("matrix",), advice)])
        return {row.scenario: found[row.scenario] for row in config.matrix if row.scenario in found} or found

    def cases(self, scenarios: dict[str, Document]) -> list[Case]:
        read = [
            read_scenario(scenarios[name]) for name in choose("--case", "scenario", self.overrides.cases, scenarios)
        ]
        if self.overrides.tags:
            tags = set(choose("--tag", "tag", self.overrides.tags, (tag for case, _ in read for tag in case.tags)))
            read = [(case, warnings) for case, warnings in read if tags.intersection(case.tags)]
        self.warnings += [warning for _, warnings in read for warning in warnings]
        return [case for case, _ in read]

    def matrix(self, config: Config, cases: list[Case]) -> Iterator[RunSpec]:
        """Model by model, so that a local one stays loaded."""
        models = choose("--only-model", "model", self.overrides.only_models, (each.name for each in config.models))
        runners = choose("--only-runner", "runner", self.overrides.only_runners, (each.name for each in config.runners))
        setups = [
            set_up_runner(each, n, self.document) for n, each in enumerate(config.runners) if each.name in runners
        ]
        self.warnings += [warning for each in setups for warning in each.warnings]
        for model in (each for each in config.models if each.name in models):
            for each in setups:
                if own := [case for case in cases if config.gives(case.id, model, each.runner)]:
                    written = {"run": as_name(f"{model.name} / {each.runner.name}"), "target": each.target(model)}
                    yield self._run(own, written | (_WORKPLACE if each.needs_workplace else {}))

    def one_target(self, cases: list[Case]) -> RunSpec:
        if self.overrides.only_models or self.overrides.only_runners:
            flag = "--only-model" if self.overrides.only_models else "--only-runner"
            raise SuiteError(f"{flag}: this chooses in a gym's matrix, and here is only one target. Drop it.")
        checks = [check for case in cases for check in case.checks]
        checks += [check for case in cases for turn in case.turns for check in turn.checks]
        needs_workplace = any(check.needs_tool_calls for check in checks)
        return self._run(cases, {"target": NamedTarget()} | (_WORKPLACE if needs_workplace else {}))

    def _run(self, cases: list[Case], own: dict[str, Any]) -> RunSpec:
        # A local model takes one turn after another, and the gym sets no limit on the whole.
        longest = 2 * TURN_SECONDS * sum(len(case.inputs) for case in cases) * max(self.overrides.repeats or 1, 1)
        shared = {
            "suite": self.suite,
            "cases": cases,
            "timeout": TURN_SECONDS,
            "deadline": min(max(longest, DEFAULT_DEADLINE_SECONDS), MAX_DEADLINE_SECONDS),
        }
        run = make_run(shared | own, self.overrides, str(self.document.file.path))
        return run.model_copy(
            update={"cache": not os.environ.get("CI") and run.target.is_self_contained(self.overrides.tools)}
        )


def is_chosen(name: str, values: tuple[str, ...]) -> bool:
    return not values or any(part in _key(name) for part in _parts(values))


def choose(flag: str, noun: str, values: tuple[str, ...], known: Iterable[str]) -> list[str]:
    """The names that hold one of the comma-separated parts. Raises SuiteError for a part that none holds."""
    names = list(dict.fromkeys(known))
    exist = f"The {noun}s: {clip(', '.join(names), 600) or 'none'}."
    if values and not _parts(values):
        raise SuiteError(f"{flag}: no {noun} is named. {exist}")
    if unused := [part for part in _parts(values) if not any(part in _key(name) for name in names)]:
        raise SuiteError(f"{flag}: no {noun} has {quote(part)} in its name. {exist}" for part in unused)
    return [name for name in names if is_chosen(name, values)]


def _parts(values: tuple[str, ...]) -> list[str]:
    return [_key(part) for value in values for part in value.split(",") if part.strip()]


def _key(name: str) -> str:
    return comparable(name.strip(), ignore_case=True)
