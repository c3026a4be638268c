"""The part of Nunjucks that has a counterpart: `{{name}}` and `{{name.key}}`."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from housecall.protocol.templates import MISSING, PLACEHOLDER, follow
from housecall.suites.problems import quote
from housecall.suites.promptfoo.source import NoCounterpart

_VARIABLE = re.compile(r"\{\{\s*([^\W\d]\w*(?:\.\w+)*)\s*\}\}")
_LOGIC = re.compile(r"\{[{%#].{0,40}", re.DOTALL)
_SET_WHILE_RUNNING = ("_conversation", "sessionId")
ENV = "env."


def names_of(template: str, *, env: bool = False) -> list[str]:
    """The vars that it shows. Raises NoCounterpart for any other syntax."""
    if logic := _LOGIC.search(_VARIABLE.sub("_", template)):
        raise NoCounterpart(f"{quote(logic[0])} is template logic, and only {{{{name}}}} is converted. Write it out.")
    names: list[str] = _VARIABLE.findall(template)
    for name in names:
        if name.partition(".")[0] in _SET_WHILE_RUNNING or (name.startswith(ENV) and not env):
            raise NoCounterpart(f"{{{{{name}}}}} has a value only while promptfoo runs. Make it a var of each test.")
    return [name for name in names if not name.startswith(ENV)]


def substitute(template: str, value_of: Callable[[str], str], *, env: bool = False) -> str:
    names_of(template, env=env)
    return _VARIABLE.sub(lambda found: value_of(found[1]), template)


def render(template: str, variables: Mapping[str, Any]) -> str:
    return substitute(template, lambda name: shown(name, variables))


def shown(name: str, variables: Mapping[str, Any]) -> str:
    """A var that a test lacks shows as nothing."""
    value = follow(variables, name)
    return "" if value is MISSING else as_script_text(value, f"the var {quote(name)}")


def as_script_text(value: Any, what: str = "this value") -> str:
    """As JavaScript makes text of a value: 2.0 is `2`, and a list has commas."""
    if isinstance(value, dict):
        raise NoCounterpart(f'{what} is an object, which promptfoo shows as "[object Object]". Make it text.')
    if isinstance(value, list):
        return ",".join(as_script_text(item, what) for item in value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def has_our_placeholder(template: str) -> bool:
    """Whether text that promptfoo sends as it stands, such as ${HOME}, would be filled in by a target."""
    return bool(PLACEHOLDER.search(_VARIABLE.sub("{{}}", template)))
