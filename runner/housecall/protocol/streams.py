"""How to read an answer that an agent streams, as a suite describes it."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from housecall.protocol.base import JsonObject, Name, Spec
from housecall.protocol.templates import JsonPath


class StreamRule(Spec):
    """Picks events by name and by their content, and a value out of each. What is left out picks everything."""

    event: Name | None = None
    where: JsonObject = {}
    path: JsonPath | None = None


class ToolRule(StreamRule):
    """For a tool event whose parts are not under the usual keys."""

    name_path: JsonPath | None = None
    args_path: JsonPath | None = None
    id_path: JsonPath | None = None
    result_path: JsonPath | None = None


def _from_event(value: Any) -> Any:
    return {"event": value} if isinstance(value, str) else value


Rule = Annotated[StreamRule, BeforeValidator(_from_event)]
RuleForTools = Annotated[ToolRule, BeforeValidator(_from_event)]


class StreamShape(Spec):
    """A part without a rule is found by its usual event names."""

    text: Rule | None = None
    answer: Rule | None = None
    reasoning: Rule | None = None
    tool_call: RuleForTools | None = None
    tool_result: RuleForTools | None = None
    context: Rule | None = None
    step: Rule | None = None
    error: Rule | None = None
    done: Rule | None = None
