"""A suite's `behavior`: what flags change in it, and whether the library has the one that it names."""

from collections.abc import Iterator, Mapping
from typing import Any

from housecall.behaviors.library import description_of
from housecall.protocol.behaviors import behavior_from_text
from housecall.protocol.grading import Fault
from housecall.protocol.suite import Suite
from housecall.protocol.text import map_text, well_formed
from housecall.suites.document import Where


def change_behavior(suite: dict[str, Any], changes: Mapping[str, Any]) -> dict[Where, str]:
    """Replace keys of the behavior before it is validated. Returns the flag to blame for each."""
    behavior = behavior_from_text(suite.get("behavior"))
    if not changes or not isinstance(behavior, dict):
        return {}
    suite["behavior"] = behavior | map_text(dict(changes), well_formed)
    return {("behavior", key): f"--{key.replace('_', '-')}" for key in changes}


def behavior_faults(suite: Suite) -> Iterator[Fault]:
    try:
        if suite.behavior:
            description_of(suite.behavior)
    except ValueError as error:
        yield Fault(("behavior", "name"), str(error))
