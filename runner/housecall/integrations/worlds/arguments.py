"""Turn what an agent passed into an action's values, and fill the action's placeholders."""

import json
import re
from collections.abc import Mapping
from typing import Any

from housecall.integrations.worlds.state import Refused, State
from housecall.protocol.limits import KIB, describe_size
from housecall.protocol.suite.templates import MISSING, PLACEHOLDER
from housecall.protocol.suite.worlds.actions import Action, Param
from housecall.protocol.suite.worlds.conditions import Condition, conditions_in, folded
from housecall.protocol.text import as_text, clip, json_excess, parse_json, suggest

MAX_ARGUMENT_BYTES = 256 * KIB

# json.dumps would build one for each call.
_ENCODER = json.JSONEncoder(allow_nan=False, ensure_ascii=False)


def as_json(args: Any) -> tuple[Any, int]:
    """A copy that the caller cannot change afterwards, and its size."""
    try:
        text = _ENCODER.encode({} if args is None else args)
        copy = parse_json(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise Refused("bad_arguments", f"The arguments are not JSON: {clip(str(error), 200)}.") from None
    size = len(text.encode(errors="replace"))
    if excess := f"more than {describe_size(MAX_ARGUMENT_BYTES)}" if size > MAX_ARGUMENT_BYTES else json_excess(copy):
        raise Refused("too_large", f"The arguments have {excess}. Send less.")
    return copy, size


def read_arguments(action: Action, args: Any, state: State, lenient: bool) -> dict[str, Any]:
    """Null means left out, as it does to models that must fill in every key."""
    if not isinstance(args, dict):
        raise Refused("bad_arguments", 'The arguments must be a JSON object, such as {"id": 7}.')
    params = action.params or {}
    if not lenient and (unknown := [key for key in args if key not in params]):
        advice = suggest(unknown[0], params) if params else "This tool takes none."
        raise Refused("bad_arguments", f'Unknown argument "{clip(unknown[0], 60)}". {advice}')
    values = {}
    for name, param in params.items():
        given = param.default if args.get(name) is None else args[name]
        if given is not None:
            values[name] = _read(name, param, given, state)
        elif param.required:
            raise Refused("bad_arguments", f'The argument "{name}" is missing.')
    return values


def _read(name: str, param: Param, given: Any, state: State) -> Any:
    try:
        value = param.read(given)
    except ValueError as error:
        raise Refused("bad_arguments", f'The argument "{name}" {error}.') from None
    if not param.refers_to or value == param.wildcard:
        return value
    if isinstance(value, list):
        return [_referred(item, param.refers_to, state) for item in value]
    return _referred(value, param.refers_to, state)


def _referred(value: Any, collections: list[str], state: State) -> Any:
    """The id of the record with this id or name, which may be written #name or @name."""
    for collection in collections:
        if record := state.get(collection, str(value)):
            return record["id"]
    wanted = folded(value).lstrip("#@")
    named = [
        record["id"]
        for collection in collections
        for record in state.records(collection)
        if any(folded(record[key]).lstrip("#@") == wanted for key in ("id", "name") if key in record)
    ]
    if len(named) == 1:
        return named[0]
    place = f'in {" or ".join(collections)} with the id or name "{clip(str(value), 60)}"'
    if named:
        raise Refused("conflict", f"There are {len(named)} records {place}. Give the id.")
    raise Refused("not_found", f"There is no record {place}.")


def fill(template: Any, facts: Mapping[str, Any]) -> Any:
    """A placeholder that is the whole text keeps its value's type, and is MISSING for an argument that was left out."""
    if isinstance(template, list):
        return [value for item in template if (value := fill(item, facts)) is not MISSING]
    if isinstance(template, dict):
        return {key: value for key, item in template.items() if (value := fill(item, facts)) is not MISSING}
    if not isinstance(template, str) or "{{" not in template:
        return template
    if (whole := PLACEHOLDER.fullmatch(template)) and whole["name"]:
        return facts.get(whole["name"], MISSING)
    return fill_text(template, facts)


def fill_text(template: str, facts: Mapping[str, Any]) -> str:
    def replace(found: re.Match[str]) -> str:
        return as_text(facts.get(found["name"], "")) if found["name"] else found[0]

    return PLACEHOLDER.sub(replace, template)


def filled_conditions(where: Mapping[str, Any], facts: Mapping[str, Any]) -> list[Condition]:
    """A condition on an argument that was left out does not apply."""
    filled = (Condition(field, test, fill(operand, facts)) for field, test, operand in conditions_in(where))
    return [condition for condition in filled if condition.operand is not MISSING]
