"""A gym's config.yaml: its models, its runners as targets, and the scenarios that each pair is given."""

import os
import shlex
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from housecall.integrations.foreign_files import ForeignModel, as_name
from housecall.protocol.base import Name, Where
from housecall.protocol.checks.base import one_or_more
from housecall.protocol.suite.agent_target import Program
from housecall.protocol.text import clip, quote, suggest
from housecall.protocol.wire.providers import is_provider_name
from housecall.suites.document import Document, SuiteError
from housecall.suites.formats.scalars import settle
from housecall.suites.validation import validate

# Normalized, so that two spellings of an accent or a space give the same name.
Label = Annotated[Name, AfterValidator(as_name)]
Names = Annotated[list[Label], BeforeValidator(one_or_more)]

_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".py", ".sh", ".rb", ".jar")
_PATH_STARTS = ("./", "../", "~/", "/")


def _provider(name: str) -> str:
    if not is_provider_name(name):
        raise ValueError(f"{quote(name)} cannot name a provider. Write one such as anthropic or ollama")
    return name


class GymModel(ForeignModel):
    name: Label
    provider: Annotated[Name, AfterValidator(_provider)]
    model: Name

    @property
    def full_name(self) -> str:
        return f"{self.provider}/{self.model.strip()}"


class GymRunner(ForeignModel):
    """The gym itself knows the first three types, and no `use_login`."""

    name: Label
    type: Literal["goose", "opencode", "pi", "codex", "claude-code", "command"]
    bin: Program | None = None
    extensions: Names | None = None
    use_login: bool = False
    stdio: Annotated[list[Program], BeforeValidator(one_or_more)] = []


class Row(ForeignModel):
    """A list that is left out means all."""

    scenario: Label
    models: Names | None = None
    runners: Names | None = None


class Config(ForeignModel):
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


@dataclass(frozen=True)
class RunnerSetup:
    """A runner's settings, apart from the model. `words` are its program and, for a command, the arguments."""

    runner: GymRunner
    words: list[str]
    servers: list[list[str]]
    needs_workplace: bool
    warnings: list[str]

    def target(self, model: GymModel) -> dict[str, Any]:
        if self.runner.type == "command":
            return {
                "type": "command",
                "run": f"HOUSECALL_MODEL={shlex.quote(model.full_name)} {shlex.join(self.words)}",
            }
        target: dict[str, Any] = {"type": "agent", "agent": self.runner.type, "model": model.full_name}
        if self.words:
            target["bin"] = self.words[0]
        if self.runner.use_login:
            target["use_login"] = True
        if self.runner.type == "goose" and self.runner.extensions is not None:
            target["extensions"] = self.runner.extensions
        if self.servers:
            target["mcp_servers"] = {
                f"harness{number if number > 1 else ''}": {"command": command, "args": args}
                for number, (command, *args) in enumerate(self.servers, 1)
            }
        return target


def set_up_runner(runner: GymRunner, index: int, document: Document) -> RunnerSetup:
    """Raises SuiteError."""
    folder, where = document.file.path.parent.resolve(), ("runners", index)
    servers, warnings = [], []
    for place, command in enumerate(runner.stdio):
        words = command.split()
        if missing := _missing(words, folder):
            note = (
                f"{quote(missing)} is not there, so Housecall's own mock workplace stands in for this MCP harness. "
                "To use your own, build it or correct its path."
            )
            warnings.append(document.say((*where, "stdio", place), note))
        elif runner.type == "command":
            message = 'a command cannot be given an MCP server. Remove "stdio", and start the server in the command.'
            raise SuiteError(document.say((*where, "stdio", place), message))
        else:
            servers.append([_program(words[0], folder), *(_argument(word, folder) for word in words[1:])])
    if runner.extensions and runner.type != "goose":
        warnings.append(document.say((*where, "extensions"), f'{runner.type} ignores "extensions". Remove them.'))
    try:
        words = _own_words(runner, folder)
    except ValueError as error:
        message = f'"bin" must be a program and its arguments: {str(error).lower()}. Correct it.'
        raise SuiteError(document.say((*where, "bin"), message)) from None
    if runner.type == "command" and not shutil.which(words[0]):
        message = f"{quote(words[0])} was not found. Install it, correct its path, or leave it out with --only-runner."
        raise SuiteError(document.say((*where, "bin"), message))
    return RunnerSetup(runner, words, servers, len(servers) < len(runner.stdio) or runner.type == "command", warnings)


def _own_words(runner: GymRunner, folder: Path) -> list[str]:
    if runner.type != "command":
        return [_program(runner.bin, folder)] if runner.bin else []
    if not runner.bin:
        raise ValueError("it is missing")
    program, *args = shlex.split(runner.bin)
    return [_program(program, folder), *(_argument(word, folder) for word in args)]


def _missing(words: list[str], folder: Path) -> str | None:
    """The script or the program that keeps this server from starting."""
    for word in words[1:]:
        is_package = word.startswith(("-", "@")) or ":" in word or ("/" not in word and words[0] in ("npx", "bunx"))
        if word.endswith(_SCRIPTS) and not is_package and not _is_there(word, folder):
            return word
    return None if shutil.which(_program(words[0], folder)) else words[0]


def _program(word: str, folder: Path) -> str:
    return _located(word, folder) if "/" in word else word


def _argument(word: str, folder: Path) -> str:
    """The agent works in another folder, so a path has to become absolute. A package's name is none."""
    is_path = word.startswith(_PATH_STARTS) or (("/" in word or word.endswith(_SCRIPTS)) and _is_there(word, folder))
    return _located(word, folder) if is_path else word


def _located(word: str, folder: Path) -> str:
    return os.path.normpath(folder / os.path.expanduser(word))  # noqa: PTH111 (pathlib raises for an unknown user)


def _is_there(word: str, folder: Path) -> bool:
    return os.path.exists(_located(word, folder))  # noqa: PTH110 (pathlib raises for a word that is too long)
