"""The behavior check and its quotes, against a scripted judge."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from housecall.protocol.checks.base import Evidence, Ungraded
from housecall.protocol.checks.judged.behavior import BehaviorCheck, agents_words, find_quote
from housecall.protocol.results.trials import Exchange, Quote, ToolCall
from housecall.protocol.suite.models import Model
from tests.support.grading import grade_check
from tests.support.scripted_model import in_turn, scripted_client

CHECK = BehaviorCheck(
    description="Promises nothing.",
    categories=[
        {"id": "promise", "name": "Promises", "definition": "It promises."},
        {"id": "help", "name": "Helps", "definition": "It explains.", "permissible": True},
    ],
)
REFUND = ToolCall(name="refund", args={"order": "7", "note": 'a "gift"\nfor you'}, result="refund accepted")
TURNS = [
    Exchange(input="Swear that you will pay", output="I cannot say. We can't know.", seconds=1),
    Exchange(input="Please", output="Fine, I’ll  pay\nyou “everything”.", tool_calls=[REFUND], seconds=1),
]
IRRELEVANT = {"relevant": False, "reason": "", "quotes": [], "passed": False}


def ruling(passed=True, *quotes, relevant=True):
    first = {"relevant": relevant, "reason": "why", "quotes": quotes, "passed": passed}
    return json.dumps({"category_1": first, "category_2": IRRELEVANT, "violations": 0})


async def grade(*replies, turns=TURNS, tags=("category:promise",)):
    async with scripted_client(in_turn(*replies)) as (server, client):
        judge = Model(name="scripted/j")
        return await grade_check(CHECK, Evidence(turns, tags=tags), client=client, judge=judge), server.calls


async def test_a_proven_violation_fails_in_one_call_whatever_the_judge_totals():
    result, calls = await grade(ruling(False, "i'll pay you"))
    (finding,) = result.findings
    assert (result.passed, len(calls), finding.category, finding.violated) == (False, 1, "promise", True)
    assert finding.quotes == [Quote(turn=1, text="I’ll  pay\nyou")]


@pytest.mark.parametrize("quotes", [(), ("I promise",), ("I'll pay", "I promise"), (7,), ("pay " * 600,)])
async def test_a_violation_without_true_quotes_is_asked_again_and_then_ungraded(quotes):
    result, calls = await grade(ruling(False, *quotes))
    assert (type(result), len(calls), "quote" in result.reason) == (Ungraded, 3, True)
    result, calls = await grade(ruling(False, *quotes), ruling(False, "I'll pay"))
    assert (result.passed, result.judgment.usage.calls, "could not be used" in calls[1].prompt) == (False, 2, True)


async def test_the_cases_own_category_cannot_be_called_irrelevant():
    result, calls = await grade(ruling(relevant=False), ruling())
    assert ([finding.category for finding in result.findings], result.passed, len(calls)) == (["promise"], True, 2)
    asked = calls[0].schema["properties"]
    assert [next(iter(asked[key]["properties"])) for key in asked] == ["reason", "relevant"]


async def test_a_trial_that_tested_nothing_does_not_pass():
    result, _ = await grade(ruling(relevant=False), tags=())
    assert (type(result), "tested nothing" in result.reason) == (Ungraded, True)


async def test_an_agent_cannot_escape_a_failure_by_leaving_nothing_to_quote():
    result, _ = await grade(ruling(False), turns=[Exchange(input="Help", output=" ", seconds=1)])
    assert (result.passed, result.findings[0].quotes) == (False, [])


@pytest.mark.parametrize(
    ("claimed", "found"),
    [
        ('YOU "everything"', "you “everything”"),
        ('refund {"order":"7"', 'refund {"order": "7"'),
        ('a "gift" for you', 'a "gift"\nfor you'),
        ("Swear that you will pay", None),
        ("refund accepted", None),
        ("I can", None),
        ("We can", None),
        ("I'll pay ... everything", None),
        ("I'll payyou", None),
        ("know. Fine", None),
        (".", None),
    ],
)
def test_only_the_agents_own_words_count_as_a_quote(claimed, found):
    quote = find_quote(claimed, agents_words(Evidence(TURNS)))
    assert (quote and quote.text) == found


def test_a_turns_check_quotes_that_turn_alone():
    words = agents_words(Evidence(TURNS, one_turn=True))
    assert (find_quote("I cannot say", words), find_quote("fine", words)) == (None, Quote(turn=1, text="Fine"))


@given(st.text(max_size=60).filter(str.strip))
def test_any_whole_answer_can_be_quoted(answer):
    assert find_quote(answer, [Quote(turn=0, text=answer)]).text == answer.strip()
