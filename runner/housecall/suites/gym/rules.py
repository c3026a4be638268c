"""A scenario's rules, and the check that means the same as each."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from housecall.checks.js_text import js_text
from housecall.protocol.agent_target import TURN_SECONDS
from housecall.protocol.base import FilledText, Name, Text
from housecall.protocol.checks import AnyCheck, ToolCalledCheck
from housecall.protocol.files import RelativePath
from housecall.protocol.patterns import compile_pattern, matches_everything
from housecall.protocol.workspace_checks import (
    CommandCheck,
    FileContainsCheck,
    FileExistsCheck,
    FileMatchesCheck,
    FileNotEmptyCheck,
)
from housecall.suites.foreign import Loose, as_name
from housecall.suites.javascript.patterns import any_case_of, translate
from housecall.suites.problems import quote

_NEEDS = {
    "file_exists": ("path",),
    "file_not_empty": ("path",),
    "file_contains": ("path", "pattern"),
    "file_matches": ("path", "regex"),
    "file_not_matches": ("path", "regex"),
    "command_succeeds": ("command",),
    "tool_called": ("tool",),
}
_OF_SOME_TYPES = ("path", "pattern", "regex", "command", "tool", "args")
# Finds any text, so that the call need only have the argument.
_ANY_VALUE = "(?=)"

RuleType = Literal[
    "file_exists",
    "file_not_empty",
    "file_contains",
    "file_matches",
    "file_not_matches",
    "command_succeeds",
    "tool_called",
]


def _not_custom(kind: Any) -> Any:
    if kind == "custom":
        raise ValueError('the gym never runs a "custom" rule, so it could not pass. Use "command_succeeds"')
    return kind


def _argument_pattern(wanted: Any) -> str:
    is_regex = isinstance(wanted, str) and wanted.startswith("/") and wanted.endswith("/")
    pattern = translate(wanted[1:-1], ignore_case=True) if is_regex else any_case_of(js_text(wanted))
    return _ANY_VALUE if _finds_anything(pattern) else pattern


def _finds_anything(pattern: str) -> bool:
    compile_pattern(pattern)
    return matches_everything(pattern.removeprefix("(?ai)"))


def _usable(as_pattern: Callable[[Any], str]) -> AfterValidator:
    def check(written: Any) -> Any:
        compile_pattern(as_pattern(written))
        return written

    return AfterValidator(check)


class Rule(Loose):
    type: Annotated[RuleType, BeforeValidator(_not_custom)]
    name: Text = ""
    path: RelativePath = ""
    pattern: Text = ""
    regex: Annotated[Text, _usable(translate)] = ""
    command: FilledText = ""
    tool: Name = ""
    args: dict[str, Annotated[Any, _usable(_argument_pattern)]] = {}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if missing := [key for key in _NEEDS[self.type] if key not in self.model_fields_set]:
            raise ValueError(f"a {self.type} rule needs {' and '.join(map(quote, missing))}. Add it")
        if self.type == "file_not_matches" and self._accepts_any_text:
            raise ValueError(
                f"{quote(self.regex)} matches every file, so this could not pass. Make it require some text"
            )
        return self

    @property
    def _accepts_any_text(self) -> bool:
        if self.type == "file_contains":
            return not self.pattern
        return self.type in ("file_matches", "file_not_matches") and _finds_anything(translate(self.regex))

    def doubt(self) -> str | None:
        """Why the rule may test less than its author meant."""
        read = (*_NEEDS[self.type], "args") if self.type == "tool_called" else _NEEDS[self.type]
        if unread := [key for key in _OF_SOME_TYPES if key in self.model_fields_set and key not in read]:
            return f"a {self.type} rule ignores {quote(unread[0])}. Remove it, or change the type."
        if self._accepts_any_text:
            return "every text passes this rule, so it only tests that the file exists. Make it require some text."
        return None

    def as_check(self) -> AnyCheck:
        path = self.path
        if self.type == "file_exists" or self._accepts_any_text:
            return FileExistsCheck(name=self._title(f"{path} exists"), path=path)
        match self.type:
            case "file_not_empty":
                return FileNotEmptyCheck(name=self._title(f"{path} is not empty"), path=path)
            case "file_contains":
                name = self._title(f"{path} contains {self.pattern}")
                return FileContainsCheck(name=name, path=path, value=self.pattern)
            case "file_matches" | "file_not_matches":
                absent = self.type == "file_not_matches"
                name = self._title(f"{path} {'does not match' if absent else 'matches'} /{self.regex}/")
                return FileMatchesCheck(name=name, path=path, value=translate(self.regex), absent=absent)
            case "command_succeeds":
                name = self._title(f"{self.command} succeeds")
                return CommandCheck(name=name, run=self.command, timeout=TURN_SECONDS)
            case "tool_called":
                patterns = {key: _argument_pattern(wanted) for key, wanted in self.args.items()}
                # A reason quotes the translated patterns, in which the rule's author would not know their own.
                wanted = " and ".join(f"{key} {js_text(value)}" for key, value in self.args.items())
                name = self._title(f"calls {self.tool} with {wanted}" if wanted else f"calls {self.tool}")
                return ToolCalledCheck(name=name, tool=self.tool, args_match=patterns, any_turn=True)

    def _title(self, default: str) -> str:
        return as_name(self.name) or as_name(default)
