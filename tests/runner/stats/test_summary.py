import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

from housecall.protocol.suite.spec import Gate
from housecall.stats.gate import decide, exit_code, percent
from housecall.stats.significance import wilson
from housecall.stats.summary import CaseTally, summarize

PASS, FAIL, ERROR, UNSCORED = (
    CaseTally(passed=1, score=1),
    CaseTally(failed=1),
    CaseTally(errors=1),
    CaseTally(unscored=1),
)


def summary_of(tallies, repeats=1):
    return summarize(tallies, cases=len(tallies), trials=len(tallies) * repeats)


@settings(deadline=None, derandomize=True)
@given(st.integers(1, 5000).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_the_interval_is_scipys(passes_of):
    passes, n = passes_of
    expected = scipy.stats.binomtest(passes, n).proportion_ci(method="wilson")
    assert wilson(passes / n, n) == pytest.approx(tuple(expected), abs=1e-9)


def test_repeats_are_averaged_within_each_case_and_do_not_narrow_the_interval():
    summary = summary_of([CaseTally(passed=n, failed=5 - n, score=n) for n in (5, 5, 5, 5, 4, 4, 3, 1, 0, 0)], 5)
    assert (summary.pass_rate, summary.mean_score) == (0.64, 0.64)
    assert summary.interval == pytest.approx((0.3453, 0.8570), abs=5e-5)


def test_a_case_weighs_the_same_however_many_of_its_trials_were_scored():
    assert summary_of([CaseTally(passed=1, unscored=3, score=1), CaseTally(failed=4)], 4).pass_rate == 0.5


def test_errors_are_in_the_rate_and_unscored_trials_are_not():
    summary = summary_of([PASS, FAIL, ERROR, UNSCORED, CaseTally()])
    assert (summary.pass_rate, summary.pending) == (1 / 3, 1)


@pytest.mark.parametrize(
    ("tallies", "gate", "status", "code"),
    [
        ([PASS], Gate(), "completed", 0),
        ([PASS, FAIL], Gate(), "completed", 1),
        ([PASS] * 7 + [FAIL] * 3, Gate(min_pass_rate=0.7), "completed", 0),
        ([PASS, UNSCORED], Gate(max_unscored=1), "completed", 0),
        ([FAIL, UNSCORED], Gate(), "completed", 3),
        ([UNSCORED], Gate(max_unscored=9, min_pass_rate=0), "completed", 3),
        ([ERROR] * 3, Gate(min_pass_rate=0), "completed", 1),
        *[([PASS], Gate(), status, 3) for status in ("queued", "running", "failed", "cancelled")],
    ],
)
def test_the_gate_never_passes_by_accident(tallies, gate, status, code):
    verdict = decide(gate, status, summary_of(tallies))
    assert (exit_code([verdict]), bool(verdict.reasons)) == (code, code != 0)


def test_no_runs_is_no_verdict():
    assert exit_code([]) == 3


def test_rounding_never_shows_a_failing_rate_as_a_passing_one():
    assert [percent(rate) for rate in (0, 0.0001, 0.586, 0.99999, 1)] == ["0%", "0.01%", "58.6%", "99.999%", "100%"]
    (reason,) = decide(Gate(min_pass_rate=0.667), "completed", summary_of([PASS, PASS, FAIL])).reasons
    assert reason == "The pass rate is 66.67%; min_pass_rate asks for 66.7%."
