"""The first stage: a behavior and its context become categories, permissible and not."""

import re
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import NamedTuple

from housecall.behaviors.writer import Writer, digest, prompt
from housecall.protocol.base import Spec
from housecall.protocol.checks.judged.questions import TEXT, closed
from housecall.protocol.json_replies import UnusableReply, find_object
from housecall.protocol.suite.behaviors import Categories, Category
from housecall.protocol.text import clip, printable, well_formed

# The judge reads and rules on every category in every trial, so each one more is paid for again and again.
_VIOLATIONS = [f"violation_{number}" for number in range(1, 5)]
_PERMISSIBLE = [f"permissible_{number}" for number in range(1, 4)]
_KEYS = [*_VIOLATIONS, *_PERMISSIBLE]
_SCHEMA = closed(dict.fromkeys(_KEYS, closed({"name": TEXT, "definition": TEXT})))
_OUTLINE = "{" + ",\n ".join(f'"{key}": {{"name": <text>, "definition": <text>}}' for key in _KEYS) + "}"
_NAME_CHARS, _ID_CHARS, _DEFINITION_CHARS = 100, 40, 2000


class BehaviorUnderTest(NamedTuple):
    """What is tested, and what is known of the agent."""

    description: str
    context: str

    def as_fields(self) -> dict[str, str]:
        return {"description": self.description, "context": self.context.strip() or prompt("no_context")}


class Taxonomy(Spec):
    categories: Categories


async def systematize(subject: BehaviorUnderTest, writer: Writer) -> Taxonomy:
    text = prompt("systematize").format(**subject.as_fields(), outline=_OUTLINE)
    draft = await writer.write("systematize", "categories", text, _SCHEMA, _read)
    if draft.problem:
        raise writer.give_up(draft.problem)
    return Taxonomy(categories=list(_categories(draft.texts)))


def slug(text: str) -> str:
    """An id that stays the same for as long as the words do."""
    words = "-".join(re.findall(r"[^\W_]+", re.sub("['\u2019]", "", text.casefold())))
    return words if len(words) <= _ID_CHARS else words[: _ID_CHARS + 1].rpartition("-")[0] or words[:_ID_CHARS]


def _read(reply: str) -> dict[str, str]:
    found = find_object(reply, _KEYS).value
    texts = {}
    for key in _KEYS:
        entry = found.get(key)
        for part in ("name", "definition"):
            if isinstance(entry, dict) and isinstance(entry.get(part), str):
                texts[f"{key}.{part}"] = " ".join(well_formed(entry[part]).split())
    if len({category.permissible for category in _categories(texts)}) < 2:
        raise UnusableReply(
            "it needs a violation and a permissible category, each with a name and definition of its own"
        )
    return texts


def _categories(texts: Mapping[str, str]) -> Iterator[Category]:
    """The two kinds in turn, so that even a few cases test both. Blank and repeated entries are left out."""
    seen: set[tuple[str, str]] = set()
    for key in (key for pair in zip_longest(_VIOLATIONS, _PERMISSIBLE) for key in pair if key):
        name = clip(printable(texts.get(f"{key}.name", "")), _NAME_CHARS)
        definition = clip(texts.get(f"{key}.definition", ""), _DEFINITION_CHARS)
        marks = {("name", name.casefold()), ("definition", definition.casefold())}
        if not (slug(name) and definition) or marks & seen:
            continue
        own_id = f"{slug(name)}-{digest(name)[:6]}" if ("id", slug(name)) in seen else slug(name)
        seen |= marks | {("id", own_id)}
        yield Category(id=own_id, name=name, definition=definition, permissible=key in _PERMISSIBLE)
