"""Find the list of cases in a JSON or YAML file that an export has put under a key, or saved column by column."""

from dataclasses import replace
from typing import Any

from housecall.protocol.suite import Suite
from housecall.suites.document import Document, Place
from housecall.suites.problems import quote
from housecall.suites.tables.columns import field_of
from housecall.suites.tables.table import listed

# With any other key of a suite, ours or promptfoo's, it is a suite, whose settings must not be passed over.
_SETTINGS = Suite.model_fields.keys() - {"name", "description", "cases"} | {"prompts", "providers"}


def is_case_list(document: Document) -> bool:
    """Whether a file that was named without a suite holds nothing to run but cases."""
    value = document.value
    if isinstance(value, list) or _rows_of_columns(value):
        return True
    return _key_of_list(value) is not None and "cases" not in value


def unwrapped(document: Document) -> Document:
    """The list alone, with its own lines. Any other document is left as it is."""
    if rows := _rows_of_columns(document.value):
        return replace(document, value=rows, find_places=lambda: Place(1))
    if (key := _key_of_list(document.value)) is None:
        return document
    warnings = document.warnings
    if others := [other for other in document.value if other != key]:
        warnings += (document.say((key,), f"the cases under {quote(key)} are read, and not {listed(others)}."),)
    places = document.find_places
    return replace(document, value=document.value[key], find_places=lambda: places().inside[key], warnings=warnings)


def _rows_of_columns(value: Any) -> list[dict[str, Any]]:
    """The rows of {"question": {"0": ..}}, which pandas saves by default, or of {"question": [..]}."""
    if not isinstance(value, dict) or "cases" in value or "input" not in map(field_of, value):
        return []
    labels = [list(column) if isinstance(column, dict) else None for column in value.values()]
    if labels[0] and all(label.isdigit() for label in labels[0]) and all(each == labels[0] for each in labels):
        columns = [list(column.values()) for column in value.values()]
    elif all(isinstance(column, list) for column in value.values()) and len(set(map(len, value.values()))) == 1:
        columns = list(value.values())
    else:
        return []
    rows = [dict(zip(value, cells, strict=True)) for cells in zip(*columns, strict=True)]
    # {"questions": [{..}]} is a list of cases under a key.
    return [] if len(value) == 1 and _key_of_list(value) else rows


def _key_of_list(value: Any) -> str | None:
    if not isinstance(value, dict) or value.keys() & _SETTINGS:
        return None
    keys = [key for key, item in value.items() if isinstance(item, list) and item and isinstance(item[0], dict)]
    return keys[0] if len(keys) == 1 else None
