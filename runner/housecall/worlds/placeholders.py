"""Fill an action's {{now}}, {{number}} and {{args.x}}, in one pass, so that an argument is never a template."""

import re
from collections.abc import Mapping
from typing import Any

from housecall.protocol.templates import MISSING, PLACEHOLDER
from housecall.protocol.text import as_text
from housecall.protocol.world_conditions import Condition, conditions_in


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
