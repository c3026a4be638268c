"""Read the value, pattern or JSON Schema that a check compares with, or say why it is unusable."""

import difflib
import json
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from housecall.protocol.checks.matching.numbers import MAX_DIGITS, final_number, spell
from housecall.protocol.text import as_text, clip, map_text

if TYPE_CHECKING:
    import regex

# The compiler writes out every repeat that is required, so (a{9999}){9999} would take gigabytes.
MAX_PATTERN_SIZE = 100_000
# Matching two letters takes microseconds. A pattern that needs longer is left to the limit at grading.
_PROBE_SECONDS = 0.05

_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{\s*(?P<least>\d+)[\d,\s]*\}|\S", re.DOTALL)
_LOOKS_AROUND = re.compile(r"\(\?<?[=!]|\(\?\(|\(\*|\\[bBmMG]")
_WHOLE_TEXT = re.compile(
    r"(\(\?[a-z]+\))?(\^|\\A)\(?(\[\\s\\S\]|\[\\S\\s\]|\[\\w\\W\]|\[\\d\\D\])\*\)?(\$|\\[zZ])"
    r"|\(\?[a-z]*[sm][a-z]*\)\^\(?\.\*\)?\$"
)


@lru_cache(maxsize=1024)
def compile_pattern(source: str) -> "regex.Pattern[str]":
    import regex

    shown = f'"{clip(source, 60)}"'
    if len(source) > MAX_PATTERN_SIZE or _written_out_size(source) > MAX_PATTERN_SIZE:
        raise ValueError(f"{shown} is past the limit of {MAX_PATTERN_SIZE:,} parts, repeats included. Simplify it")
    try:
        return regex.compile(source)
    except RecursionError:
        raise ValueError(f"{shown} is nested too deeply. Simplify it") from None
    except Exception as error:  # besides regex.error, some bad flags and counts raise built-in errors
        advice = "Put a backslash before punctuation that stands for itself"
        raise ValueError(f"{shown} is not a regular expression: {error}. {advice}") from None


@lru_cache(maxsize=1024)
def matches_everything(source: str) -> bool:
    """True only when it is certain: the pattern can match nothing at all at the start, or the end, of any text."""
    if _WHOLE_TEXT.fullmatch(source):
        return True
    if _LOOKS_AROUND.search(source):
        return False
    pattern = compile_pattern(source)
    try:
        if not pattern.match("", timeout=_PROBE_SECONDS):
            return False
        at_end = pattern.match("ab", 2, timeout=_PROBE_SECONDS)
        return bool(at_end or compile_pattern(rf"(?:{source})\A").match("ab", timeout=_PROBE_SECONDS))
    except (TimeoutError, ValueError, MemoryError):
        return False


def _written_out_size(source: str) -> int:
    groups, last = [0], 0
    for part in _PART.finditer(source):
        if part["least"]:
            added = last * max(int(part["least"][:12]) - 1, 0)
            groups[-1], last = groups[-1] + added, last + added
        elif part[0] == "(":
            groups.append(0)
        else:
            last = groups.pop() if part[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
        if groups[-1] > MAX_PATTERN_SIZE:
            break
    return sum(groups)


_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
# Real keywords that look like misspellings of others.
_LOOKALIKES = ("minContains", "maxContains", "exclusiveMinimum", "exclusiveMaximum")


class Schema(NamedTuple):
    """`dialect` is the validator class. `contents` has no `$schema`, which would switch classes half-way."""

    dialect: Any
    contents: dict[str, Any]


@lru_cache(maxsize=256)
def prepare_schema(source: str) -> Schema:
    """Raises ValueError to say why the schema, given as JSON, is unusable."""
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for

    contents = json.loads(source)
    named = isinstance(contents.get("$schema"), str)
    dialect = validator_for(contents, default=Draft202012Validator) if named else Draft202012Validator
    parts = list(_subschemas(dialect, contents))
    for part in parts:
        part.pop("$schema", None)
        for pattern in [*part.get("patternProperties", ()), *([part["pattern"]] if "pattern" in part else ())]:
            compile_pattern(pattern)
        _refuse_misspellings(part, dialect.VALIDATORS)
    # The library matches these two against each other with a search that nothing can interrupt.
    if all(any(keyword in part for part in parts) for keyword in ("patternProperties", "unevaluatedProperties")):
        raise ValueError(
            'a schema cannot use both "patternProperties" and "unevaluatedProperties". Use "additionalProperties"'
        )
    return Schema(dialect, contents)


def _subschemas(dialect: Any, contents: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Every object that validation can reach, by nesting or by reference, each known to be well-formed."""
    from referencing import Registry
    from referencing.jsonschema import specification_with

    _check(dialect, contents)
    specification = specification_with(dialect.ID_OF(dialect.META_SCHEMA))
    # An empty registry with no way to retrieve: a reference leads into this schema or nowhere.
    waiting = [(contents, Registry().resolver_with_root(specification.create_resource(contents)))]
    seen: set[int] = set()
    while waiting:
        part, resolver = waiting.pop()
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        for keyword in _REFERENCES:
            if keyword in part:
                found = _follow(resolver, part[keyword])
                if id(found.contents) not in seen:
                    _check(dialect, found.contents)
                    waiting.append((found.contents, found.resolver))
        for inner in specification.subresources_of(part):
            if isinstance(inner, dict):
                waiting.append((inner, resolver.in_subresource(specification.create_resource(inner))))


def _check(dialect: Any, contents: Any) -> None:
    from jsonschema import SchemaError

    try:
        # Without formats, since patterns are compiled by the library that will run them.
        dialect.check_schema(contents, format_checker=None)
    except SchemaError as outer:
        # Of the forms that a keyword may take, the first is the usual one.
        error = outer.context[0] if outer.context else outer
        place = "/".join(map(str, error.absolute_path)) or "its top"
        raise ValueError(f"not a JSON Schema: at {clip(place, 100)}, {clip(error.message, 200)}. Correct it") from None


def _follow(resolver: Any, reference: Any) -> Any:
    from referencing.exceptions import Unresolvable

    try:
        return resolver.lookup(reference)
    except (Unresolvable, ValueError, TypeError, AttributeError):
        raise ValueError(
            f'the $ref "{clip(str(reference), 80)}" names nothing in this schema, and a $ref is never fetched. '
            'Put that part under "$defs", and refer to it as "#/$defs/NAME"'
        ) from None


def _refuse_misspellings(part: dict[str, Any], keywords: dict[str, Any]) -> None:
    """JSON Schema ignores a keyword that it does not know, so "requird" would let every answer pass."""
    for key in part:
        if key in keywords or key in _LOOKALIKES:
            continue
        if nearest := difflib.get_close_matches(key, list(keywords), n=1, cutoff=0.85):
            raise ValueError(f'unknown schema keyword "{clip(key, 60)}". Did you mean "{nearest[0]}"?')


def read_needles(value: Any, trim: bool = False) -> list[str]:
    items = value if isinstance(value, list) else [value]
    items = [item.strip() if trim and isinstance(item, str) else item for item in items]
    if not items or any(item is None or item == "" for item in items):
        raise ValueError("every answer contains empty text, so this could not fail. Give the text to look for")
    return [as_text(item) for item in items]


def read_pattern(value: Any) -> "regex.Pattern[str]":
    if isinstance(value, list | dict):
        raise ValueError("a regular expression is one text. Put it in single quotes")
    source = comparable(as_text(value))
    pattern = compile_pattern(source)
    if matches_everything(source):
        raise ValueError(
            f'"{clip(source, 60)}" matches every answer, so this could not fail. Make it require some text'
        )
    return pattern


def read_number(value: Any, worked: bool = False) -> Fraction:
    """A `worked` value may be a whole solution, whose final number counts."""
    text = as_text(value).strip()
    shown = f'"{clip(text, 40)}"'
    number = None if isinstance(value, list | dict) else final_number(text)
    if number is None or not (worked or number.text == text.removeprefix("+").removesuffix(".")):
        raise ValueError(f"{shown} is not a number. Write one such as 42, -0.5 or 1e6, without a unit")
    shown = f'"{clip(number.text, 40)}"'
    if number.value is None:
        raise ValueError(f"{shown} has no exact value, or is past the limit of {MAX_DIGITS:,} digits. Write a decimal")
    if len(number.parts) > 1:
        raise ValueError(f"{shown} is not a number for certain: it may be a list. Write {spell(number.value)}")
    return number.value


def read_schema(schema: dict[str, Any]) -> Schema:
    return prepare_schema(json.dumps(map_text(schema, comparable)))


def comparable(text: str, ignore_case: bool = False) -> str:
    """An accent is the same whether it is part of its letter or, as macOS may store it, a character after it."""
    composed = unicodedata.normalize("NFC", text)
    return unicodedata.normalize("NFC", composed.casefold()) if ignore_case else composed


def json_identity(value: Any, text_as: Callable[[str], str] = comparable) -> Hashable:
    """Equal for values that are the same JSON: true is not 1, 1 is 1.0, and keys have no order."""
    if isinstance(value, bool):
        return ("boolean", value)
    if isinstance(value, list):
        return ("list", *(json_identity(item, text_as) for item in value))
    if isinstance(value, dict):
        return frozenset((comparable(key), json_identity(item, text_as)) for key, item in value.items())
    same: Hashable = text_as(value) if isinstance(value, str) else value
    return same
