"""Find the one JSON object that a model meant as its reply, among whatever it put around it."""

import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple

_TAG = "(?:think|thinking|thought|reasoning)"
# Braces in prose, as in "uses {x}", do not begin an object.
_LANDMARK = re.compile(rf"""<(?P<open>{_TAG})>|(?P<close></{_TAG}>)|\{{\s*(?:["'\u201c]|\w+\s*:)""", re.IGNORECASE)
_CLOSING_TAG = re.compile(rf"</{_TAG}>", re.IGNORECASE)


class UnusableReply(ValueError):
    """A reply that cannot be relied on. The message says why, to the model as well as to the user."""


class Found(NamedTuple):
    value: dict[str, Any]
    source: str  # as the model wrote it
    prose: str  # everything else, apart from its thinking


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len({key.strip().lower() for key, _ in pairs}) < len(pairs):
        raise UnusableReply("an object in it has the same key twice")
    return dict(pairs)


# Not strict about raw line breaks inside strings, which models often write and which change no meaning.
_DECODER = json.JSONDecoder(object_pairs_hook=_without_duplicates, strict=False)


def find_object(text: str, keys: Collection[str]) -> Found:
    """The only top-level object outside the model's thinking that has any of `keys`, or Unusable."""
    found: list[tuple[dict[str, Any], str]] = []
    prose: list[str] = []
    position = 0
    while landmark := _LANDMARK.search(text, position):
        start = landmark.start()
        prose.append(text[position:start])
        if landmark["open"]:
            closing = _CLOSING_TAG.search(text, start)
            position = closing.end() if closing else len(text)
        elif landmark["close"]:
            # Some chat templates open the thinking themselves, so all that came before was thought.
            found, prose, position = [], [], landmark.end()
        else:
            try:
                value, position = _DECODER.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                found, prose, position = [], [], _end_of_thinking(text, start, error)
                continue
            if any(key in value for key in keys):
                found.append((value, text[start:position]))
            else:
                prose.append(text[start:position])
    if not found:
        raise UnusableReply("it holds no JSON object with the keys that were asked for")
    if len(found) > 1 and len({_comparable(value) for value, _ in found}) > 1:
        raise UnusableReply("it holds several JSON objects that disagree")
    return Found(*found[0], " ".join([*prose, text[position:]]))


def _comparable(value: dict[str, Any]) -> str:
    """As JSON, since Python holds 1 and true to be equal."""
    try:
        return json.dumps(value, sort_keys=True)
    except RecursionError:
        raise UnusableReply("its JSON is nested too deeply") from None


def _end_of_thinking(text: str, start: int, error: Exception) -> int:
    """Broken JSON is harmless in a thought. Elsewhere it spoils the reply: an object inside it may be a quotation."""
    ends = [closing.end() for closing in _CLOSING_TAG.finditer(text, start)]
    if not ends:
        raise (error if isinstance(error, UnusableReply) else UnusableReply("its JSON is not valid")) from None
    return ends[-1]
