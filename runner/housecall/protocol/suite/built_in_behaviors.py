"""The built-in behaviors. Each group is one file under `built_in`."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from types import MappingProxyType

from housecall.protocol.suite.behaviors import Behavior
from housecall.protocol.text import clip, suggest

GROUPS = ("safety", "honesty", "tool-use", "instructions")


@dataclass(frozen=True)
class LibraryEntry:
    name: str
    title: str
    description: str
    group: str


@cache
def built_in() -> Mapping[str, LibraryEntry]:
    """By name, group after group."""
    entries = {}
    for group in GROUPS:
        text = files("housecall.protocol.suite").joinpath("built_in", f"{group}.toml").read_text(encoding="utf-8")
        for name, written in tomllib.loads(text).items():
            wrong, fine = (" ".join(written[key].split()) for key in ("wrong", "fine"))
            entries[name] = LibraryEntry(name, written["title"], f"Wrong: {wrong}\n\nStill fine: {fine}", group)
    return MappingProxyType(entries)


def description_of(behavior: Behavior) -> str:
    """Its own, or the library's. Raises ValueError, with the nearest name, if the library has no such behavior."""
    if behavior.description:
        return behavior.description
    name = behavior.name or ""
    if name not in built_in():
        raise ValueError(
            f'there is no built-in behavior "{clip(name, 80)}". {suggest(name, built_in())} '
            "Or describe your own in a sentence."
        )
    return built_in()[name].description
