"""Published reference values, and SciPy as the oracle."""

import random
from collections import Counter
from fractions import Fraction
from statistics import stdev

import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

from housecall.protocol.results.comparison import CaseRecord
from housecall.stats import significance
from housecall.stats.comparison import ComparedRun, LeaderboardEntry, compare, rank
from housecall.stats.significance import bootstrap_mean, student_95, wilson
from housecall.stats.summary import CaseTally, summarize

A = [5, 5, 5, 5, 4, 4, 3, 1, 0, 0]
B = [5, 4, 3, 5, 2, 4, 1, 0, 0, 1]
oracle = settings(deadline=None, derandomize=True, max_examples=60)


def cases(passes, repeats=1):
    return [CaseRecord(f"c{n}", "a" * 24, passed, repeats, passed) for n, passed in enumerate(passes)]


def summary_of(passes, repeats=1):
    tallies = [CaseTally(passed, repeats - passed, score=passed) for passed in passes]
    return summarize(tallies, cases=len(passes), trials=len(passes) * repeats)


def changed(regressed, improved, n=None):
    same = [1] * ((n or regressed + improved) - regressed - improved)
    base, new = [1] * regressed + [0] * improved + same, [0] * regressed + [1] * improved + same
    return compare(ComparedRun("base", cases(base)), ComparedRun("new", cases(new)))


@pytest.mark.parametrize(
    ("passes", "n", "interval"),
    [(0, 10, (0, 0.2775)), (8, 10, (0.4902, 0.9433)), (10, 10, (0.7225, 1)), (45, 50, (0.7864, 0.9565))],
)
def test_wilsons_interval(passes, n, interval):
    assert wilson(passes / n, n) == pytest.approx(interval, abs=5e-5)


def test_wilsons_coverage_and_what_a_perfect_score_proves():
    covered = sum(
        scipy.stats.binom.pmf(k, 20, 0.95) for k in range(21) if wilson(k / 20, 20)[0] <= 0.95 <= wilson(k / 20, 20)[1]
    )
    assert covered == pytest.approx(0.925, abs=5e-4)
    assert wilson(1, 34)[0] < 0.9 <= wilson(1, 35)[0]


@pytest.mark.parametrize(
    ("regressed", "improved", "p", "verdict"),
    [
        (5, 0, 0.0625, "inconclusive"),
        (6, 0, 0.03125, "worse"),
        (8, 2, 0.109375, "inconclusive"),
        (2, 10, 0.038574, "better"),
    ],
)
def test_mcnemars_test_decides(regressed, improved, p, verdict):
    comparison = changed(regressed, improved, 50)
    assert (comparison.p_value, comparison.verdict) == (pytest.approx(p, abs=5e-7), verdict)
    assert comparison.difference == (improved - regressed) / 50


def test_the_interval_of_a_difference_is_agresti_mins():
    assert changed(8, 2, 50).interval == pytest.approx((-0.2364, 0.0056), abs=5e-5)


def test_with_repeats_the_exact_test_decides_and_the_interval_is_a_paired_t():
    comparison = compare(ComparedRun("a", cases(A, 5)), ComparedRun("b", cases(B, 5)))
    assert (comparison.difference, comparison.p_value, comparison.verdict) == (-0.14, 0.125, "inconclusive")
    assert comparison.interval == pytest.approx((-0.2916, 0.0116), abs=5e-5)
    assert compare(ComparedRun("a", cases([5] * 8, 5)), ComparedRun("b", cases([4] * 8, 5))).interval is None


def test_pass_at_k_and_pass_hat_k():
    reliability = summary_of(A, 5).reliability
    at = {each.k: (each.pass_at_k, each.pass_hat_k) for each in reliability.at}
    assert [*at[2], *at[3], *at[5]] == pytest.approx([0.73, 0.55, 0.76, 0.49, 0.80, 0.40])
    assert (reliability.flaky, stdev(passes / 5 for passes in A) / 10**0.5) == (4, pytest.approx(0.13266, abs=5e-6))
    short = summarize([CaseTally(2, 1), CaseTally(1, unscored=2)], cases=2, trials=6).reliability
    assert [each.cases for each in short.at] == [2, 1, 1]


def test_the_detectable_change():
    assert [round(100 * significance.detectable_change(0.2, n)) for n in (20, 50, 100, 200)] == [28, 18, 13, 9]
    assert significance.detectable_change(1 / 9, 969) == pytest.approx(0.03, abs=1e-5)
    assert changed(0, 0, 5).detectable is None
    unchanged = changed(0, 0, 100)
    assert (unchanged.p_value, scipy.stats.binom.sf(5, 100, unchanged.detectable)) == (1, pytest.approx(0.8, abs=0.02))


@pytest.mark.parametrize(("n", "power"), [(20, 0.03), (50, 0.24), (100, 0.54), (200, 0.88)])
def test_the_power_to_see_a_ten_point_drop(n, power):
    def is_worse(regressed, improved):
        return significance.sign_flip(Counter({Fraction(-1): regressed, Fraction(1): improved})).p < significance.ALPHA

    grid = [(b, c) for b in range(min(n, 60) + 1) for c in range(min(b, n - b + 1, 30)) if is_worse(b, c)]
    chances = scipy.stats.multinomial.pmf([[b, c, n - b - c] for b, c in grid], n, [0.15, 0.05, 0.8])
    assert chances.sum() == pytest.approx(power, abs=0.005)


@oracle
@given(st.integers(0, 500), st.integers(1, 500))
def test_mcnemar_is_scipys(regressed, improved):
    comparison = changed(regressed, improved)
    assert comparison.exact
    assert comparison.p_value == pytest.approx(scipy.stats.binomtest(regressed, regressed + improved).pvalue)


def test_past_a_thousand_changed_cases_the_test_says_that_it_approximates():
    comparison = changed(1050, 950)
    assert (comparison.exact, comparison.p_value) == (
        False,
        pytest.approx(scipy.stats.binomtest(1050, 2000).pvalue, rel=0.1),
    )


@oracle
@given(st.lists(st.integers(-6, 6), min_size=2, max_size=11))
def test_the_sign_flip_test_and_the_paired_interval_are_scipys(steps):
    differences = Counter(Fraction(step, 6) for step in steps)
    expected = scipy.stats.permutation_test((np.array(steps),), np.sum, permutation_type="samples", n_resamples=np.inf)
    assert significance.sign_flip(differences).p == pytest.approx(expected.pvalue)
    if len(set(steps)) > 1:
        interval = scipy.stats.ttest_1samp(np.array(steps) / 6, 0).confidence_interval()
        assert significance.paired_t(differences) == pytest.approx(np.clip(interval, -1, 1))


@oracle
@given(st.lists(st.integers(1, 9), min_size=1, max_size=14), st.integers(0, 60))
def test_the_two_ways_of_counting_agree(steps, most):
    assert significance._counted(Counter(steps), most) == significance._enumerated(Counter(steps), most)


@pytest.mark.parametrize("freedom", [1, 2, 3, 9, 30, 999, 1001, 100_000])
def test_students_t_is_scipys(freedom):
    assert student_95(freedom) == pytest.approx(scipy.stats.t.ppf(0.975, freedom), abs=1e-5)


@oracle
@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_the_correction_is_scipys(p_values):
    assert significance.benjamini_hochberg(p_values) == pytest.approx(scipy.stats.false_discovery_control(p_values))


@pytest.mark.parametrize("n", [200, 3000])
def test_the_bootstrap_is_seeded_and_near_scipys(n):
    scores = np.random.default_rng(1).beta(5, 2, n)
    expected = scipy.stats.bootstrap(
        (scores,), np.mean, method="percentile", n_resamples=2000, rng=1
    ).confidence_interval
    assert bootstrap_mean(list(scores)) == bootstrap_mean(list(scores)) == pytest.approx(tuple(expected), abs=0.005)


def test_cases_are_paired_by_id_and_content_and_the_rest_are_listed():
    same, regraded, other = "a" * 24, "a" * 16 + "b" * 8, "b" * 24
    base = [("gone", same, 1, 1), ("edited", same, 1, 1), ("void", same, 0, 0), ("kept", same, 1, 1)]
    new = [("kept", regraded, 0, 1), ("void", same, 1, 1), ("edited", other, 0, 1), ("added", same, 0, 1)]
    comparison = compare(
        ComparedRun("a", [CaseRecord(*c) for c in base], "x"), ComparedRun("b", [CaseRecord(*c) for c in new], "y")
    )
    assert dict(comparison.unmatched) == {
        "only_base": ["gone"],
        "only_new": ["added"],
        "changed": ["edited"],
        "unscored": ["void"],
    }
    assert (comparison.shared, comparison.regressed) == (1, ["kept"])
    assert [warning[:17] for warning in comparison.warnings] == ["The judges differ", "The checks differ"]


def board(*all_passes, left_out=()):
    entrants = [
        LeaderboardEntry("id", f"t{n}", summary_of(passes), cases(passes), [1, 3])
        for n, passes in enumerate(all_passes)
    ]
    return rank("suite", entrants, left_out)


def test_a_leaderboard_names_a_winner_only_when_it_can():
    assert board([0] * 6, [1] * 6).winner == "t1"
    assert board([0] * 5, [1] * 5).winner is None
    assert board([0] * 6, [1] * 6, left_out=["crashed"]).winner is None
    # Alone, six cases would do. Among three pairs they are no longer enough.
    crowded = board([1] * 6, [0] * 6, [1, 1, 1, 0, 0, 0])
    assert ([each.name for each in crowded.standings], {duel.winner for duel in crowded.pairs}) == (
        ["t0", "t2", "t1"],
        {None},
    )
    tied = board([1] * 12, [1] * 12, [0] * 12)
    assert (tied.winner, [duel.winner for duel in tied.pairs]) == (None, [None, "t0", "t1"])


@pytest.mark.parametrize("repeats", [1, 3])
def test_the_interval_holds_zero_exactly_when_the_verdict_is_inconclusive(repeats):
    dice = random.Random(repeats)
    for _ in range(1500):
        cases, chances = dice.choice([2, 5, 10, 50]), [dice.random(), dice.random()]
        base, new = (
            ComparedRun(
                "run",
                [CaseRecord(str(n), "", sum(dice.random() < p for _ in range(repeats)), repeats) for n in range(cases)],
            )
            for p in chances
        )
        if (found := compare(base, new)).interval:
            assert (found.interval[0] <= 0 <= found.interval[1]) == (found.verdict == "inconclusive"), found
