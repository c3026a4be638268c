"""The correct check, against a scripted judge."""

import pytest

from housecall.protocol.checks.base import Evidence, Ungraded
from housecall.protocol.checks.judged.correct import CorrectCheck
from housecall.protocol.results.trials import Exchange
from housecall.protocol.suite.models import Model
from tests.support.grading import grade_check
from tests.support.scripted_model import in_turn, scripted_client

TURNS = [Exchange(input="Hi", output="Hello", seconds=1), Exchange(input="Capital?", output="Lyon", seconds=1)]


async def grade(script=None, expected="Paris"):
    async with scripted_client(script) as (server, client):
        evidence = Evidence(TURNS, expected=expected)
        return await grade_check(CorrectCheck(), evidence, client=client, judge=Model(name="gpt-4o")), server.calls


@pytest.mark.parametrize(("passed", "finding"), [(True, "agrees"), (False, "does not agree")])
async def test_the_judges_verdict_decides_and_its_reason_is_shown(passed, finding):
    result, (call,) = await grade(lambda call: call.verdicts(passed, "It names a city"))
    assert (result.passed, result.score) == (passed, float(passed))
    assert result.reason == f'The answer {finding} with "Paris" (It names a city)'
    assert result.judgment.prompt == call.prompt


async def test_the_last_answer_is_compared_with_the_expected_value():
    _, (call,) = await grade(expected={"city": "Paris"})
    assert 'reference answer]\n{"city": "Paris"}\n' in call.prompt
    assert "turn 2, agent answers]\nLyon\n" in call.prompt
    assert "answer in turn 2 agrees" in call.prompt


async def test_garbage_is_neither_a_pass_nor_a_failure():
    result, _ = await grade(in_turn("CORRECT"))
    assert isinstance(result, Ungraded)
    assert result.judgment.reply == "CORRECT"


async def test_no_judge_is_paid_when_nothing_is_expected():
    result, calls = await grade(expected=None)
    assert (type(result), calls) == (Ungraded, [])
