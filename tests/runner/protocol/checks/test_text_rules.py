import asyncio

import pytest

from housecall.protocol.checks.base import Grade, Ungraded
from housecall.protocol.checks.matching import patterns
from tests.runner.protocol.checks.rules import grade, grade_turns, turn


@pytest.mark.parametrize(
    ("answer", "value", "passed"),
    [
        (" Paris\n", "Paris", True),
        ("Paris", "Paris\n", True),
        ("paris", "Paris", False),
        ("Paris.", "Paris", False),
        ("", "", True),
        ("1.1", "1.10", False),
        (42, "42", True),
        ("1.0", 1, True),
        ("true", 1, False),
        (1, True, False),
        ("0", False, False),
        ("false", False, True),
        ('"42"', 42, False),
        ('{"b": [1.0, null], "a": true}', {"a": True, "b": [1, None]}, True),
        ({"a": [1]}, {"a": [True]}, False),
        ("[2, 1]", [1, 2], False),
        ('["boolean", 1]', True, False),
        ("[]", {}, False),
        ('{"a": 1, "b": 2}', {"a": 1}, False),
        ("9007199254740993", 9007199254740992, False),
        ("forty-two", 42, False),
        pytest.param("[" * 500 + "]" * 500, [], False, id="deep"),
    ],
)
async def test_equals_compares_text_trimmed_and_other_values_as_json(answer, value, passed):
    assert (await grade("equals", answer, value=value)).passed is passed


@pytest.mark.parametrize("kind", ["equals", "contains"])
async def test_ignore_case_folds_beyond_ascii(kind):
    assert (await grade(kind, "STRASSE", value="straße", ignore_case=True)).passed
    assert not (await grade(kind, "STRASSE", value="straße")).passed


@pytest.mark.parametrize("kind", ["equals", "contains"])
async def test_an_accent_matches_however_it_is_stored(kind):
    assert (await grade(kind, "caf\u00e9", value="cafe\u0301")).passed
    assert not (await grade(kind, "cafe\u0301", value="cafe")).passed


@pytest.mark.parametrize("kind", ["equals", "contains", "regex", "number"])
async def test_a_check_uses_its_own_value_and_otherwise_what_the_case_expects(kind):
    assert (await grade(kind, "7", expected="7")).passed
    assert not (await grade(kind, "7", expected="8")).passed
    assert not (await grade(kind, "7", expected="7", value=0)).passed


@pytest.mark.parametrize("kind", ["equals", "contains", "regex", "number"])
async def test_only_the_last_answer_of_a_conversation_counts(kind):
    assert not (await grade_turns(kind, [turn("7"), turn("8")], value="7")).passed


async def test_contains_wants_all_of_a_list_or_any_and_says_which():
    assert await grade("contains", "a b", value=["a", "c"]) == Grade(False, 'the answer does not contain "c"')
    assert await grade("contains", "a b", value=["a", "c"], any=True) == Grade(True, 'the answer contains "a"')
    assert not (await grade("contains", "b", value=["a", "c"], any=True)).passed


async def test_contains_reads_an_object_as_its_json_and_points_out_capitals():
    assert (await grade("contains", {"city": "Zürich"}, value="Zürich")).passed
    assert "ignore_case" in (await grade("contains", "Refund", value="refund")).reason


async def test_regex_matches_anywhere_and_shows_the_match():
    assert await grade("regex", "see A-12.", value=r"\p{Lu}-\d+") == Grade(
        True, r'"A-12" in the answer matches "\p{Lu}-\d+"'
    )
    assert not (await grade("regex", "see A-12.", value=r"^A")).passed


async def test_a_runaway_regex_is_ungraded_and_other_work_goes_on_meanwhile(monkeypatch):
    monkeypatch.setattr(patterns, "LIMIT_SECONDS", 0.3)
    runaway = asyncio.create_task(grade("regex", "a" * 80 + "!", value="^(a|aa)+$"))
    await asyncio.sleep(0)
    assert (await grade("regex", "b", value="b")).passed
    assert not runaway.done()
    result = await runaway
    assert isinstance(result, Ungraded)
    assert "took more than 0.3 s" in result.reason


async def test_a_search_that_outlasts_its_turn_on_the_loop_is_still_graded(monkeypatch):
    monkeypatch.setattr(patterns, "ON_LOOP_SECONDS", 0)
    assert (await grade("regex", "a1", value=r"\d")).passed


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("equals", {"value": "y" * 50_000}),
        ("equals", {"value": {"k": "y" * 50_000}}),
        ("contains", {"value": ["y" * 500] * 500}),
        ("regex", {"value": "1+"}),
        ("number", {"value": 1}),
        ("json_schema", {"schema": {"type": "object"}}),
    ],
)
@pytest.mark.parametrize("answer", ["1" * 1_000_000, '"' + "1 " * 500_000 + '"'], ids=["digits", "text"])
async def test_a_reason_is_short_however_long_the_answer(kind, fields, answer):
    assert 0 < len((await grade(kind, answer, **fields)).reason) < 500
