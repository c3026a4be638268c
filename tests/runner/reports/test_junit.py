"""JUnit, as a viewer reads it."""

import pytest
from hypothesis import example, given, settings
from junitparser import Error, Failure, JUnitXml, Skipped

from housecall.protocol.suite.spec import Gate
from housecall.protocol.wire.sessions import ClaimProblem
from housecall.reports.junit import junit_report
from tests.runner.reports.stored import AWKWARD, Stored, any_text, trial


def parsed(stored, **keys):
    """The test cases by name, once the stated totals are seen to be true of them."""
    xml = JUnitXml.fromstring(stored.render(junit_report, **keys).encode())
    stated = [(part.tests, part.failures, part.errors, part.skipped) for part in (xml, *xml)]
    xml.update_statistics()
    assert stated == [(part.tests, part.failures, part.errors, part.skipped) for part in (xml, *xml)]
    return {case.name: case for suite in xml for case in suite}


def endings(cases):
    return {name: [(type(ending), ending.message) for ending in case.result] for name, case in cases.items()}


def test_each_trial_is_a_test_case_and_the_outcomes_stay_apart():
    trials = [trial("a", "pass"), trial("b", "fail"), trial("c", "error", "HTTP 500"), trial("d", "unscored", "outage")]
    cases = parsed(Stored().add(trials))
    assert endings(cases) == {
        "a": [],
        "b": [(Failure, "contains: the answer lacks it")],
        "c": [(Error, "HTTP 500")],
        "d": [(Skipped, "contains: outage")],
    }
    assert "answer    Hello" in cases["b"].result[0].text


def test_repeats_have_names_of_their_own():
    stored = Stored().add([trial("a", "pass"), trial("a", "fail", repeat=1)])
    assert list(parsed(stored)) == ["a (repeat 1)", "a (repeat 2)"]


def test_a_trial_below_pass_score_says_so():
    stored = Stored().add([trial("a", "fail", score=0.4, checks=[{"name": "x", "passed": True, "score": 0.4}])])
    assert endings(parsed(stored)) == {"a": [(Failure, "Its score of 0.4 is below pass_score.")]}


@pytest.mark.parametrize(
    ("outcomes", "keys", "said"),
    [
        (["pass", "unscored"], {}, "max_unscored allows 0"),
        (["unscored"], {"gate": Gate(max_unscored=5)}, "No trial was scored"),
        (["pass"], {"status": "cancelled"}, "was cancelled"),
        (["pass"], {"status": "queued", "pending": 3}, "waiting for a runner"),
        ([], {"status": "failed", "error": "The deadline passed."}, "The deadline passed."),
    ],
)
def test_a_run_without_a_verdict_is_never_all_green(outcomes, keys, said):
    stored = Stored().add([trial(outcome, outcome) for outcome in outcomes], **keys)
    ((kind, message),) = endings(parsed(stored))["gate"]
    assert kind is Error
    assert said in message


def test_a_behavior_that_was_never_queued_is_an_error():
    problems = [ClaimProblem(behavior_id="b", name="kindness", error="It has no model.")]
    cases = parsed(Stored().add([trial("a", "pass")]), problems=problems)
    assert endings(cases) == {"a": [], "kindness": [(Error, "It has no model.")]}


def test_an_answer_cannot_ask_the_viewer_to_attach_a_file():
    xml = Stored().add([trial("a", "fail", output="[[ATTACHMENT|secret.txt]]")]).render(junit_report)
    assert "secret.txt" in xml
    assert "[[ATTACHMENT|" not in xml


@settings(deadline=None)
@given(any_text)
@example("".join(AWKWARD))
@example("".join(map(chr, range(0x100))))
def test_the_xml_is_valid_whatever_the_answers_contain(text):
    kinds = [[kind for kind, _ in ending] for ending in endings(parsed(Stored().add_all_saying(text))).values()]
    assert kinds == [[], [Failure], [Error], [Skipped], [Failure]]
