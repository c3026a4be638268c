"""Vet a suite's JSON Schema, so that validating with it needs no network and can be given a time limit."""

import difflib
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from housecall.protocol.patterns import compile_pattern
from housecall.protocol.text import clip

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
