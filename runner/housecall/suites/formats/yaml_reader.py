"""YAML as a Document, built from the parser's events so that nothing is retyped, constructed or expanded."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ruamel.yaml import events

from housecall.protocol.limits import MAX_SUITE_BYTES
from housecall.suites.document import (
    MAX_DEPTH,
    TOO_DEEP,
    Bare,
    Document,
    Place,
    SuiteError,
    TextFile,
    at,
    duplicate_key,
    quote,
)
from housecall.suites.formats.scalars import could_be_typed
from housecall.suites.formats.yaml_syntax import ODD_SPACE, odd_space_advice, parse_events

# Aliases may add this many values, and a few more for each character of the file: room for a list of checks
# that every case shares, and none for a few lines that unfold into millions.
_ALIASED_VALUES = 200_000
_ALIASED_VALUES_PER_CHAR = 5

_CORE = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", _CORE + "str")
_TAGS = (None, *_TEXT_TAGS, *(_CORE + name for name in ("int", "float", "bool", "null", "map", "seq")))
_CUT_BY_COMMENT = re.compile(r" #[^\s#]+")
_COLON = re.compile(r"\s*+:")
_IN_BRACES = "Inside { }, a comma ends the text. Text that holds a comma or begins with { needs quotes."


class _Node(NamedTuple):
    """`values` and `chars` are its size with every alias written out."""

    value: Any
    place: Place
    values: int = 1
    chars: int = 0


def read_yaml(file: TextFile) -> Document:
    builder = _Builder(file)
    root = builder.only_document()
    return Document(file, root.value, lambda: root.place, (*file.warnings, *builder.warnings))


class _Builder:
    def __init__(self, file: TextFile) -> None:
        self.warnings: list[str] = []
        self._file = file
        self._events = parse_events(file)
        self._anchors: dict[str, _Node | None] = {}
        self._unused_anchors: dict[str, int] = {}
        self._spare_values = _ALIASED_VALUES + _ALIASED_VALUES_PER_CHAR * len(file.text)
        self._spare_chars = MAX_SUITE_BYTES - len(file.text)

    def only_document(self) -> _Node:
        root = _Node(None, Place(1))
        for event in self._events:
            if not isinstance(event, events.DocumentStartEvent):
                continue
            node = self._node(next(self._events), 0)
            if node.value is None:
                continue
            if root.value is not None:
                raise self._error(_line(event), 'a second document begins here. Remove "---", or give it its own file.')
            root = node
        for anchor, line in self._unused_anchors.items():
            note = f"{quote('&' + anchor)} is read as an anchor, not as text. Put the text in quotes to keep it."
            self.warnings.append(at(self._file.path, line, note))
        return root

    def _node(self, event: Any, depth: int) -> _Node:
        if isinstance(event, events.AliasEvent):
            return self._alias(event)
        if event.tag not in _TAGS:
            tag = quote(event.tag.replace(_CORE, "!!"))
            raise self._error(_line(event), f"unknown tag {tag}. Remove it; text that begins with ! needs quotes.")
        if depth > MAX_DEPTH:
            raise self._error(_line(event), TOO_DEEP)
        if event.anchor:
            self._anchors[event.anchor] = None
        if isinstance(event, events.ScalarEvent):
            node = _Node(self._scalar(event), Place(_line(event)), 1, len(event.value))
            if event.anchor and not event.style:
                self._unused_anchors[event.anchor] = _line(event)
        elif isinstance(event, events.SequenceStartEvent):
            node = self._list(_line(event), depth + 1)
        else:
            node = self._mapping(_line(event), depth + 1, in_braces=event.flow_style)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, event: Any) -> _Node:
        line, name = _line(event), quote("*" + event.anchor)
        if event.anchor not in self._anchors:
            raise self._error(line, f"{name} names no anchor above it. Text that begins with * needs quotes.")
        if (node := self._anchors[event.anchor]) is None:
            raise self._error(line, f"{name} is inside its own anchor, so it would never end. Remove it.")
        self._unused_anchors.pop(event.anchor, None)
        self._spare_values -= node.values
        self._spare_chars -= node.chars
        if self._spare_values < 0 or self._spare_chars < 0:
            raise self._error(line, "the aliases up to here unfold past the limit on a suite's size. Use fewer.")
        return node._replace(place=Place(line, node.place.inside))

    def _scalar(self, event: Any) -> str | None:
        text: str = event.value
        if not text.isascii():
            # JSON's way to escape an emoji gives two halves here.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if event.tag in _TEXT_TAGS or (event.style and event.tag is None):
            return text
        self._refuse_odd_space(event)
        if cut := _CUT_BY_COMMENT.match(self._file.text, event.end_mark.index):
            note = f"{quote(cut[0].strip())} begins a comment, so the text ends before it. Put it in quotes to keep it."
            self.warnings.append(at(self._file.path, event.end_mark.line + 1, note))
        if text in ("", "~", "null"):
            return None
        return Bare(text) if could_be_typed(text) else text

    def _refuse_odd_space(self, event: Any) -> None:
        start = event.start_mark
        odd = None if event.value.isascii() else ODD_SPACE.match(self._file.text, start.index - start.column)
        if odd:
            raise self._error(_line(event), f"not valid YAML: {odd_space_advice(odd)}.")

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _list(self, line: int, depth: int) -> _Node:
        items = [self._node(event, depth) for event in self._children()]
        place = Place(line, {index: item.place for index, item in enumerate(items)})
        return _collection([item.value for item in items], place, items)

    def _mapping(self, line: int, depth: int, *, in_braces: bool) -> _Node:
        mapping: dict[str, Any] = {}
        place, own, parts = Place(line), dict[str, int](), []
        for event in self._children():
            key, key_line = self._key(event, depth), _line(event)
            if key in own:
                raise self._error(key_line, duplicate_key(key, own[key]))
            node = self._node(next(self._events), depth)
            if in_braces and node.value is None and not _COLON.match(self._file.text, event.end_mark.index):
                raise self._error(key_line, f'{quote(key)} is read as a key, but has no ": " after it. {_IN_BRACES}')
            parts.append(node._replace(chars=node.chars + len(key)))
            if key == "<<" and not event.style:
                self._merge(node, key_line, mapping, place)
            else:
                own[key], mapping[key], place.inside[key] = key_line, node.value, Place(key_line, node.place.inside)
        return _collection(mapping, place, parts)

    def _key(self, event: Any, depth: int) -> str:
        key = self._node(event, depth).value
        if isinstance(key, list | dict):
            raise self._error(_line(event), "a key must be text. Text that begins with { or [ needs quotes.")
        return str(getattr(event, "value", "") if key is None else key)

    def _merge(self, node: _Node, line: int, mapping: dict[str, Any], place: Place) -> None:
        """Keys that are already there win, and so will the mapping's own later ones."""
        several = isinstance(node.value, list)
        sources = zip(node.value, node.place.inside.values(), strict=True) if several else [(node.value, node.place)]
        for source, source_place in sources:
            if not isinstance(source, dict):
                raise self._error(line, '"<<" merges keys and values. Give it an alias of some, such as <<: *base.')
            for key, value in source.items():
                if key not in mapping:
                    mapping[key], place.inside[key] = value, source_place.inside[key]

    def _error(self, line: int, message: str) -> SuiteError:
        return SuiteError(at(self._file.path, line, message))


def _collection(value: Any, place: Place, parts: list[_Node]) -> _Node:
    return _Node(value, place, 1 + sum(part.values for part in parts), sum(part.chars for part in parts))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
