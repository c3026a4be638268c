import pytest

from housecall.stats.summary import agreement


def table(both_pass=0, only_judge=0, only_person=0, both_fail=0):
    return {(True, True): both_pass, (True, False): only_judge, (False, True): only_person, (False, False): both_fail}


def test_kappa_matches_a_worked_value():
    # Observed 35/50 = 0.7. By chance 0.5 * 0.6 + 0.5 * 0.4 = 0.5. So (0.7 - 0.5) / (1 - 0.5).
    assert agreement(table(20, 5, 10, 15)).model_dump() == {"count": 50, "agreed": 35, "rate": 0.7, "kappa": 0.4}


@pytest.mark.parametrize(
    ("counts", "kappa"), [((3, 0, 0, 2), 1), ((0, 2, 2, 0), -1), ((9, 1, 0, 0), 0), ((45, 15, 25, 15), 3 / 23)]
)
def test_kappa_gives_no_credit_for_chance(counts, kappa):
    assert agreement(table(*counts)).kappa == pytest.approx(kappa)


@pytest.mark.parametrize(("verdicts", "rate"), [({}, None), (table(both_pass=4), 1), (table(both_fail=1), 1)])
def test_an_undefined_kappa_is_null(verdicts, rate):
    assert (agreement(verdicts).rate, agreement(verdicts).kappa) == (rate, None)
