"""The part of Nunjucks that has a counterpart: `{{name}}`, `{{name.key}}` and `{{name | trim}}`."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from housecall.checks.js_text import js_text
from housecall.protocol.templates import MISSING, PLACEHOLDER, follow
from housecall.suites.problems import quote
from housecall.suites.promptfoo.source import NoCounterpart

_NAME = r"[^\W\d]\w*(?:\.\w+)*"
# A trimmed var counts as a var of its own, whose name ends in the filter.
_VARIABLE = re.compile(rf"\{{\{{\s*({_NAME}(?:\s*\|\s*trim)?)\s*\}}\}}")
_VARIABLE_OR_LOGIC = re.compile(
    rf"{_VARIABLE.pattern}|(?P<logic>\{{[{{%#].{{0,40}}?(?:[}}%#]\}}|$)|\{{[{{%#].{{40}})", re.MULTILINE
)
_TEXT_OR_DUMP = re.compile(rf'"(?:\\.|[^"\\])*+"|\{{\{{\s*({_NAME})\s*\|\s*dump\s*\}}\}}')
_SET_WHILE_RUNNING = ("_conversation", "sessionId")
ENV = "env."


def names_of(template: str, *, env: bool = False) -> list[str]:
    """The vars that it shows. Raises NoCounterpart for any other syntax."""
    if logic := next((found["logic"] for found in _VARIABLE_OR_LOGIC.finditer(template) if found["logic"]), None):
        raise NoCounterpart(f"{quote(logic)} is template logic, and only {{{{name}}}} is converted. Write it out.")
    names: list[str] = _VARIABLE.findall(template)
    for name in names:
        if "|" in name and (env or name.startswith(ENV)):
            raise NoCounterpart(
                f"the filter in {{{{{name}}}}} is converted only for a var of a prompt or a test. Remove it."
            )
        if re.split(r"[.|\s]", name)[0] in _SET_WHILE_RUNNING or (name.startswith(ENV) and not env):
            raise NoCounterpart(f"{{{{{name}}}}} has a value only while promptfoo runs. Make it a var of each test.")
    return [name for name in names if not name.startswith(ENV)]


def substitute(template: str, value_of: Callable[[str], str], *, env: bool = False) -> str:
    names_of(template, env=env)
    return _VARIABLE.sub(lambda found: value_of(found[1]), template)


def render(template: str, variables: Mapping[str, Any]) -> str:
    return substitute(template, lambda name: shown(name, variables))


def shown(name: str, variables: Mapping[str, Any]) -> str:
    """A var that a test lacks shows as nothing."""
    value = follow(variables, var_of(name))
    text = "" if value is MISSING else as_script_text(value, f"the var {quote(name)}")
    return text.strip() if "|" in name else text


def var_of(name: str) -> str:
    return name.partition("|")[0].strip()


def with_dumps_quoted(template: str) -> str:
    """JSON that takes a text as `{{name | dump}}`, as the plain JSON that takes it as `"{{name}}"`."""
    return _TEXT_OR_DUMP.sub(lambda found: f'"{{{{{found[1]}}}}}"' if found[1] else found[0], template)


def as_script_text(value: Any, what: str = "this value") -> str:
    """As JavaScript makes text of a value: 2.0 is `2`, and a list has commas."""
    if isinstance(value, dict):
        raise NoCounterpart(f'{what} is an object, which promptfoo shows as "[object Object]". Make it text.')
    if isinstance(value, list):
        return ",".join(as_script_text(item, what) for item in value)
    if isinstance(value, float):
        return js_text(value)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def has_our_placeholder(template: str) -> bool:
    """Whether text that promptfoo sends as it stands, such as ${HOME}, would be filled in by a target."""
    return bool(PLACEHOLDER.search(_VARIABLE.sub("{{}}", template)))
