import pytest

from housecall.protocol.checks.base import Grade
from tests.runner.protocol.checks.rules import grade_turns, turn

TURNS = [
    turn(seconds=3, calls=[("refund", {"order": "6"}), ("lookup", {"order": "7"})]),
    turn(seconds=1, calls=[("refund", {"order": "7", "amount": 1.0, "to": {"a": 1, "b": 2}}), ("log", "not JSON")]),
]


@pytest.mark.parametrize(
    ("fields", "passed"),
    [
        ({"tool": "refund"}, True),
        ({"tool": "Refund"}, False),
        ({"tool": "refund", "args": {"order": "7", "amount": 1}}, True),
        ({"tool": "refund", "args": {"order": 7}}, False),
        ({"tool": "refund", "args": {"amount": True}}, False),
        ({"tool": "refund", "args": {"order": "6", "amount": 1}}, False),
        ({"tool": "refund", "args": {"note": None}}, False),
        ({"tool": "refund", "args": {"to": {"b": 2, "a": 1}}}, True),
        ({"tool": "refund", "args": {"to": {"a": 1}}}, False),
        ({"tool": "log"}, True),
        ({"tool": "log", "args": {"JSON": 1}}, False),
        ({"tool": "refund", "times": 2}, True),
        ({"tool": "refund", "times": 1}, False),
        ({"tool": "refund", "times": 0}, False),
        ({"tool": "delete", "times": 0}, True),
        ({"tool": "refund", "after": "lookup", "times": 1}, True),
        ({"tool": "refund", "after": "lookup", "args": {"order": "6"}}, False),
        ({"tool": "lookup", "after": "lookup"}, False),
        ({"tool": "lookup", "one_turn": True}, False),
        ({"tool": "refund", "after": "lookup", "one_turn": True}, True),
    ],
)
async def test_tool_called_counts_the_calls_that_match_in_every_way(fields, passed):
    assert (await grade_turns("tool_called", TURNS, **fields)).passed is passed


async def test_the_reason_shows_the_calls_that_were_made():
    result = await grade_turns("tool_called", TURNS[:1], tool="refund", args={"order": 6})
    assert result.reason == (
        'refund was not called with {"order": 6}; calls made: refund({"order": "6"}), lookup({"order": "7"})'
    )
    assert (await grade_turns("tool_called", [turn()], tool="x")).reason.endswith("the agent reported no tool calls")


async def test_the_reason_stays_short_after_a_flood_of_calls():
    result = await grade_turns("tool_called", [turn(calls=[("t" * 999, {"k": "v" * 999})] * 999)], tool="x")
    assert len(result.reason) < 500
    assert result.reason.endswith("and 991 more")


async def test_max_seconds_grades_the_slowest_of_the_graded_turns():
    late = Grade(False, "the slowest of 2 answers took 3.000 s, over 2 s")
    assert await grade_turns("max_seconds", TURNS, value=2) == late
    assert (await grade_turns("max_seconds", TURNS, value=3)).passed
    assert (await grade_turns("max_seconds", TURNS, value=2, one_turn=True)).passed


async def test_an_argument_is_searched_as_text_and_earlier_turns_count_only_when_asked():
    fields = {"tool": "refund", "args_match": {"order": "^6"}, "one_turn": True}
    missed = await grade_turns("tool_called", TURNS, **fields)
    assert (missed.passed, missed.reason.partition(";")[0]) == (False, 'refund was not called with order matching "^6"')
    assert (await grade_turns("tool_called", TURNS, **fields, any_turn=True, times=1)).passed


async def test_a_runaway_search_in_an_argument_is_not_a_verdict(monkeypatch):
    monkeypatch.setattr("housecall.protocol.checks.matching.patterns.LIMIT_SECONDS", 0.05)
    turns = [turn(calls=[("t", {"a": "a" * 60 + "!"})])]
    result = await grade_turns("tool_called", turns, tool="t", args_match={"a": "(a|aa)+$"})
    assert not isinstance(result, Grade)
    assert "Simplify" in result.reason
