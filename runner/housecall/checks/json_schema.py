"""The `json_schema` check: the answer is JSON and valid, found without the network and within a time limit."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import Any

from housecall.checks import timed
from housecall.checks.answers import answer_as_json, show
from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.protocol.checks.matching.values import Schema, comparable, compile_pattern, json_identity, read_schema
from housecall.protocol.suite.checks.kinds import JsonSchemaCheck
from housecall.protocol.text import clip, clip_start, map_text

Keyword = Callable[[Any, Any, Any, Any], Any]

_DEADLINE: ContextVar[timed.Deadline] = ContextVar("deadline")
_ERRORS_COMPARED = 10


async def grade(spec: JsonSchemaCheck, evidence: Evidence) -> Grade | Ungraded:
    try:
        answer = answer_as_json(evidence)
    except ValueError as error:
        return Grade(False, str(error))
    schema = read_schema(spec.json_schema)
    try:
        fault = await timed.within_limit(lambda deadline: _find_fault(schema, map_text(answer, comparable), deadline))
    except TimeoutError:
        return Ungraded(f"validating took more than {timed.LIMIT_SECONDS:g} s. Simplify the schema's patterns")
    except RecursionError:
        return Ungraded("the schema's $ref goes round without end, or the answer is nested too deeply to follow it")
    return Grade(fault is None, fault or "the answer is JSON that fits the schema")


def _find_fault(schema: Schema, answer: Any, deadline: timed.Deadline) -> str | None:
    from jsonschema.exceptions import best_match
    from referencing import Registry

    _DEADLINE.set(deadline)
    # The library's default registry would fetch a $ref.
    validator = _interruptible(schema.dialect)(schema.contents, registry=Registry())
    error = best_match(islice(validator.iter_errors(answer), _ERRORS_COMPARED))
    if error is None:
        return None
    # A message begins with the value, however long, and ends with what is wrong with it.
    message = error.message
    message = message if len(message) <= 240 else clip(message, 100) + clip_start(message, 140)[1:]
    return f"the answer does not fit the schema at {clip(error.json_path, 100)}: {message}"


@cache
def _interruptible(dialect: Any) -> Any:
    """The dialect, with every keyword minding the deadline, and our own for those that could run on unchecked."""
    from jsonschema.validators import extend

    own = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _beside_patterns(dialect.VALIDATORS["additionalProperties"]),
        "uniqueItems": _unique_items,
    }
    keywords = {name: _minding_deadline(keyword) for name, keyword in {**dialect.VALIDATORS, **own}.items()}
    return extend(dialect, keywords)  # type: ignore[no-untyped-call]


def _minding_deadline(keyword: Keyword) -> Keyword:
    def minding(validator: Any, setting: Any, instance: Any, schema: Any) -> Any:
        _DEADLINE.get().remaining()
        return keyword(validator, setting, instance, schema)

    return minding


def _matches(pattern: str, text: str) -> bool:
    return _DEADLINE.get().search(compile_pattern(pattern), text) is not None


def _invalid(message: str) -> Exception:
    from jsonschema import ValidationError

    return ValidationError(message)


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[Exception]:
    if isinstance(instance, str) and not _matches(pattern, instance):
        yield _invalid(f"{show(instance)} does not match {show(pattern)}")


def _pattern_properties(validator: Any, patterns: dict[str, Any], instance: Any, schema: Any) -> Iterator[Exception]:
    if isinstance(instance, dict):
        for pattern, subschema in patterns.items():
            for key, value in instance.items():
                if _matches(pattern, key):
                    yield from validator.descend(value, subschema, path=key, schema_path=pattern)


def _beside_patterns(additional_properties: Keyword) -> Keyword:
    """Hand the library the keys that match a pattern as named properties, so that it searches nothing itself."""

    def keyword(validator: Any, setting: Any, instance: Any, schema: Any) -> Any:
        if isinstance(instance, dict) and (patterns := schema.get("patternProperties")):
            matched = {key: True for key in instance if any(_matches(pattern, key) for pattern in patterns)}
            schema = {"properties": {**matched, **schema.get("properties", {})}}
        return additional_properties(validator, setting, instance, schema)

    return keyword


def _unique_items(validator: Any, unique: bool, instance: Any, schema: Any) -> Iterator[Exception]:
    """The library compares every pair of objects, which takes minutes for a long list."""
    if unique and isinstance(instance, list) and len(set(map(json_identity, instance))) < len(instance):
        yield _invalid(f"{show(instance)} has the same item twice")
