"""Find the list of cases in a JSON or YAML file that an export has put under a key, as in {"data": [...]}."""

from dataclasses import replace
from typing import Any

from housecall.protocol.suite import Suite
from housecall.suites.document import Document
from housecall.suites.problems import quote
from housecall.suites.tables.table import listed

# With any other key of a suite, ours or promptfoo's, it is a suite, whose settings must not be passed over.
_SETTINGS = Suite.model_fields.keys() - {"name", "description", "cases"} | {"prompts", "providers"}


def is_case_list(document: Document) -> bool:
    """Whether a file that was named without a suite holds nothing to run but cases."""
    value = document.value
    return isinstance(value, list) or (_key_of_list(value) is not None and "cases" not in value)


def unwrapped(document: Document) -> Document:
    """The list alone, with its own lines. Any other document is left as it is."""
    if (key := _key_of_list(document.value)) is None:
        return document
    warnings = document.warnings
    if others := [other for other in document.value if other != key]:
        warnings += (document.say((key,), f"the cases under {quote(key)} are read, and not {listed(others)}."),)
    places = document.find_places
    return replace(document, value=document.value[key], find_places=lambda: places().inside[key], warnings=warnings)


def _key_of_list(value: Any) -> str | None:
    if not isinstance(value, dict) or value.keys() & _SETTINGS:
        return None
    keys = [key for key, item in value.items() if isinstance(item, list) and item and isinstance(item[0], dict)]
    return keys[0] if len(keys) == 1 else None
