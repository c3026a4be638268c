"""The actions, parameters and descriptions that follow from a world's records, where its author wrote none."""

import re
from collections.abc import Sequence
from typing import Any, get_args

from housecall.protocol.limits import MAX_NAME_CHARS
from housecall.protocol.world_actions import FILTERS, MAX_PARAMS, Action, ActionType
from housecall.protocol.world_conditions import Record
from housecall.protocol.world_params import Param, ParamType

_DESCRIPTIONS: dict[ActionType, str] = {
    "get": "Get one record from {}.",
    "list": "List the records in {}.",
    "search": "Search the records in {}.",
    "create": "Add a record to {}.",
    "update": "Change a record in {}.",
    "delete": "Delete a record from {}.",
}
_TYPES: dict[type, ParamType] = {
    str: "string",
    int: "number",  # prices that happen to be whole are no reason to refuse 9.5
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
}


def default_actions(collection: str) -> dict[str, Action]:
    return {f"{collection}_{kind}": Action(type=kind, collection=collection) for kind in get_args(ActionType)}


def completed(action: Action, records: Sequence[Record]) -> Action:
    """The action with a description, parameters, and a way to say which record or what to search for."""
    params = _default_params(action, records) if action.params is None else action.params
    uses = [(param, use) for _, param, use, _ in action.model_copy(update={"params": params}).uses()]
    if action.type == "search" and not any(use in ("query", "sql") for _, use in uses):
        params = {"query": Param(description="Words that must all occur in a record."), **params}
    picks = "id" in action.where or any(use in FILTERS and not param.optional for param, use in uses)
    if action.type in ("get", "update", "delete") and not picks:
        numbered = bool(records) and all(isinstance(record["id"], int) for record in records)
        params = {"id": Param(type="integer" if numbered else "string", description="The record's id."), **params}
    description = action.description or _DESCRIPTIONS[action.type].format(action.collection)
    return action.model_copy(update={"params": params, "description": description})


def _default_params(action: Action, records: Sequence[Record]) -> dict[str, Param]:
    params: dict[str, Param] = {}
    if action.lists:
        params["limit"] = Param(type="integer", use="limit", default=100, description="The most records to return.")
        params["offset"] = Param(type="integer", use="offset", optional=True, description="Records to skip.")
    if action.type in ("get", "search", "delete") or (action.type == "update" and action.set):
        return params
    kinds = {field: kind for field, kind in _field_types(records).items() if field not in action.set}
    if action.writes and not kinds:
        return {"fields": Param(type="object", use="merge", description="The record's fields and their values.")}
    for field, kind in list(kinds.items())[: MAX_PARAMS - 3]:
        if action.writes or kind not in ("array", "object"):
            params[_free_name(field, params)] = Param(type=kind, field=field, optional=True)
    return params


def _field_types(records: Sequence[Record]) -> dict[str, ParamType]:
    seen: dict[str, set[ParamType]] = {}
    for record in records:
        for field, value in record.items():
            kinds = seen.setdefault(field, set())
            if value is not None:
                kinds.add(_TYPES[type(value)])
    usable = (field for field in seen if field.strip() and field.isprintable() and len(field) <= MAX_NAME_CHARS)
    return {field: seen[field].pop() if len(seen[field]) == 1 else "any" for field in usable if field != "id"}


def _free_name(field: str, taken: dict[str, Any]) -> str:
    name = re.sub("[^A-Za-z0-9_]+", "_", field).strip("_")[:40]
    stem = name = name if name[:1].isalpha() else f"field_{name}".rstrip("_")
    number = 1
    while name in taken or name == "id":
        number += 1
        name = f"{stem}_{number}"
    return name
