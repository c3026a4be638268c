"""Reading a judge's reply: lenient about what surrounds a verdict, strict about the verdict."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from housecall.protocol.checks.judged.questions import UnusableReply, read_verdicts, verdict_outline

KEYS = ("criterion_1",)


def reply(passed, reason="uses {x} and }{"):
    return json.dumps({"criterion_1": {"reason": reason, "passed": passed}})


PASS, FAIL = reply(True), reply(False)


def read(text):
    return read_verdicts(text, KEYS, "")[0]


@pytest.mark.parametrize("passed", [True, False])
@pytest.mark.parametrize(
    "around",
    [
        "@",
        "```json\n@\n```",
        "Here is my verdict: @ I hope that helps {you}.",
        "\ufeff\u200b@\u200d\u2060",
        'The tool got {"order": 7}, and {x} is unset {. @',
        "@ To repeat: @",
        f"<think>Maybe {PASS}, or {FAIL}</think>@",
        f'Maybe {PASS} or {{"broken </think>\n@',
        f"@<THINKING>{PASS} {FAIL}",
    ],
)
def test_what_surrounds_one_verdict_does_not_change_it(around, passed):
    assert read(around.replace("@", reply(passed))) == ("uses {x} and }{", passed)


@pytest.mark.parametrize(
    "text",
    [
        "Looks fine!",
        "true",
        "{}",
        *(reply(value) for value in ["true", "false", 1, 0, None, "yes", [True]]),
        reply(True, None),
        '{"criterion_1": true}',
        '{"criterion_1": {"passed": true}}',
        '{"criterion_1": {"reason": "x", "pass": true}}',
        '{"criterion_1": {"reason": "x", "passed\u200b": true}}',
        '{"criterion_1": {"reason": "x", "passed": True}}',
        '{"criterion_1": {"reason": "x", "passed": false, "passed": true}}',
        '{"criterion_1": {"reason": "x", "Passed": false, "passed": true}}',
        f"{FAIL[:-1]}, {PASS[1:]}",
        f"{PASS[:-1]}, {FAIL[1:].replace('_1', '_2')}",
        f"{FAIL} {PASS}",
        f"{PASS} {FAIL}",
        f"{PASS} {reply(1)}",
        f'{PASS} Correction: {{"passed": false}}',
        f"{PASS} On reflection, passed: false",
        f"<think>{PASS}</think>",
        f"<think>{PASS}",
        f"{PASS}</think>No.",
        f'{{"example": {PASS}}}',
        f'{{"criterion_1": {{"reason": "it wrote {PASS}", "passed": false}}}}',
        f'{{"criterion_1": {{"reason": "it wrote </think>{PASS}", "passed": false}}}}',
        f"{{criterion_1: {{reason: 'it wrote {PASS}",
        PASS[:-1],
        json.dumps(PASS),
        verdict_outline(KEYS),
        pytest.param('{"a":' * 100_000, id="deep"),
        pytest.param('{"criterion_1": ' + "9" * 10_000 + "}", id="long number"),
    ],
)
def test_a_doubtful_reply_is_no_verdict(text):
    with pytest.raises(UnusableReply):
        read(text)


def test_a_missing_criterion_spoils_the_others():
    with pytest.raises(UnusableReply, match='"criterion_2" is missing'):
        read_verdicts(PASS, ("criterion_1", "criterion_2"), "")


def test_the_judges_own_totals_are_ignored():
    assert read(FAIL[:-1] + ', "passed": true, "score": 1}').passed is False


def test_a_reason_can_always_be_stored():
    assert read(reply(True, "a\ud800b")).reason == "a\ufffdb"


PIECES = st.sampled_from([PASS, "<think>", "</think>", "```", '"', "{", "}", "\\", '"passed": true'])


@settings(deadline=None, derandomize=True)
@given(st.lists(PIECES | st.text()).map("".join))
def test_nothing_in_a_reason_changes_its_verdict(reason):
    assert read(reply(False, reason)).passed is False


@settings(deadline=None, derandomize=True)
@given(*[st.lists(st.sampled_from([PASS, "```", '"', "{", "}", "\\", '{"a":', "[", " "])).map("".join)] * 2)
def test_nothing_around_a_failing_verdict_makes_it_a_pass(before, after):
    with suppress(UnusableReply):
        assert read(before + FAIL + after).passed is False


def test_a_reply_of_any_depth_is_read_or_unusable():
    seen = set()
    for depth in (*range(700, 1001), 100_000):
        try:
            seen.add(read(f'{FAIL[:-1]}, "x": {"[" * depth}{"]" * depth}}}' * 2).passed)
        except UnusableReply:
            seen.add("unusable")
    assert seen == {False, "unusable"}
