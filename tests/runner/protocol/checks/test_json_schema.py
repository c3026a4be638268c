import json
import socket

import pytest
from pydantic import ValidationError

from housecall.protocol.checks.base import Ungraded
from housecall.protocol.checks.matching import patterns
from tests.runner.protocol.checks.rules import grade

ORDER = {
    "type": "object",
    "required": ["id"],
    "properties": {"id": {"$ref": "#/$defs/id"}, "items": {"uniqueItems": True}},
    "patternProperties": {"^x-": {"type": "integer"}},
    "additionalProperties": False,
    "$defs": {"id": {"type": "string", "pattern": r"^\p{Lu}\d+$"}},
}
RUNAWAY, BAIT = "^(a|aa)+$", "a" * 80 + "!"


@pytest.mark.parametrize("answer", [' {"id": "É1"}\n', {"id": "A1", "x-n": 1, "items": [1, True, {}, []]}])
async def test_valid_json_passes_as_text_or_as_a_value(answer):
    assert (await grade("json_schema", answer, schema=ORDER)).passed


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("{}", "at $: 'id' is a required property"),
        ('{"id": "a1"}', 'at $.id: "a1" does not match'),
        ('{"id": "A1", "x-n": "1"}', "is not of type 'integer'"),
        ('{"id": "A1", "other": 1}', "'other' was unexpected"),
        ('{"id": "A1", "items": [{"a": 1}, {"a": 1.0}]}', "the same item twice"),
        ('{"id": "A1", "items": NaN}', "is not JSON"),
        ('Sure! {"id": "A1"}', "is not JSON"),
        ('```json\n{"id": "A1"}\n```', "code fence"),
        ("", "is not JSON"),
    ],
)
async def test_anything_else_fails_and_says_where(answer, cause):
    result = await grade("json_schema", answer, schema=ORDER)
    assert not result.passed
    assert cause in result.reason


async def test_an_older_draft_is_read_by_its_own_rules():
    schema = {"$schema": "http://json-schema.org/draft-04/schema#", "maximum": 5, "exclusiveMaximum": True}
    assert [(await grade("json_schema", answer, schema=schema)).passed for answer in ("4", "5")] == [True, False]


@pytest.mark.parametrize(
    ("schema", "answer"),
    [
        ({"pattern": RUNAWAY}, BAIT),
        ({"patternProperties": {RUNAWAY: {}}}, {BAIT: 1}),
        ({"additionalProperties": False, "patternProperties": {RUNAWAY: {}}}, {BAIT: 1}),
        ({"propertyNames": {"pattern": RUNAWAY}}, {BAIT: 1}),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "items": {"$ref": "#"}, "pattern": RUNAWAY}, [BAIT]),
        ({"allOf": [{"items": {"$ref": "#"}}] * 4}, json.loads("[" * 25 + "]" * 25)),
    ],
)
async def test_no_schema_can_hang_the_run(monkeypatch, schema, answer):
    monkeypatch.setattr(patterns, "LIMIT_SECONDS", 0.1)
    result = await grade("json_schema", json.dumps(answer), schema=schema)
    assert isinstance(result, Ungraded)
    assert "took more than" in result.reason


async def test_a_long_list_of_objects_is_graded_for_uniqueness():
    answer = json.dumps([{"n": n} for n in range(30_000)])
    assert (await grade("json_schema", answer, schema={"uniqueItems": True})).passed


async def test_endless_recursion_is_ungraded():
    assert isinstance(await grade("json_schema", "1", schema={"$ref": "#"}), Ungraded)


async def test_a_reference_is_never_fetched(tmp_path):
    (tmp_path / "s.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/s.json"
        for schema in [
            {"$ref": url},
            {"$ref": (tmp_path / "s.json").as_uri()},
            {"$id": url, "items": {"$ref": "other.json"}},
            {"$dynamicRef": url},
            {"$ref": "#/hidden", "hidden": {"$ref": url}},
        ]:
            with pytest.raises(ValidationError, match="never fetched"):
                await grade("json_schema", "[1]", schema=schema)
        assert (await grade("json_schema", "1", schema={"$schema": url, "$id": url})).passed
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
