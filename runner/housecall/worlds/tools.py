"""An action as an agent sees it: a name, a description and a JSON schema."""

from typing import Any, NamedTuple

from housecall.protocol.world_actions import Action
from housecall.protocol.world_params import Param


class Tool(NamedTuple):
    name: str
    description: str
    input_schema: dict[str, Any]


def tool_for(name: str, action: Action, lenient: bool) -> Tool:
    params = action.params or {}
    schema: dict[str, Any] = {"type": "object", "properties": {key: _property(each) for key, each in params.items()}}
    if required := [key for key, param in params.items() if param.required]:
        schema["required"] = required
    if not lenient:
        schema["additionalProperties"] = False
    return Tool(name, action.description, schema)


def _property(param: Param) -> dict[str, Any]:
    schema = _of_type(param.type, param.items)
    if description := f"{param.description}{' An ISO 8601 time.' if param.type == 'time' else ''}".strip():
        schema["description"] = description
    if param.enum:
        schema["enum"] = param.choices
    if param.default is not None:
        schema["default"] = param.read(param.default)
    return schema


def _of_type(kind: str, items: str | None = None) -> dict[str, Any]:
    if kind == "array":
        # Several model providers refuse an array without `items`.
        return {"type": "array", "items": _of_type(items or "any")}
    return {} if kind == "any" else {"type": "string" if kind == "time" else kind}
