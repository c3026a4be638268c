import pytest
from hypothesis import given
from hypothesis import strategies as st

from housecall.checks.base import Grade
from tests.checks.rules import grade


@pytest.mark.parametrize(
    ("answer", "number"),
    [
        ("First 3, then 4, so 12.", "12"),
        ("It is 3.50.", "3.5"),
        ("**-7**", "-7"),
        ("x=−7", "-7"),
        ("答案是-5", "-5"),
        ("a loss of -$1,200.50", "-1200.5"),
        ("+5", "5"),
        ("1,234,567 people", "1234567"),
        ("1\u202f234", "1234"),
        (r"\boxed{12{,}000}", "12000"),
        ("1,2,3", "3"),
        ("1, 234", "234"),
        ("about .5", "0.5"),
        ("wait...5", "5"),
        ("6.02e23", "602000000000000000000000"),
        ("1E−3", "0.001"),
        ("5em", "5"),
        ("3-5 days", "5"),
        ("3–5 days", "5"),
        ("5%-10%", "10"),
        ("on 2026-01-02", "2"),
        ("order A-17", "17"),
        ("- 5", "5"),
        ("٤٢", "42"),
        ({"total": -2.5}, "-2.5"),
    ],
)
async def test_the_last_number_is_read_as_a_person_would(answer, number):
    assert (await grade("number", answer, value=number)).passed
    assert not (await grade("number", answer, value=number + "1")).passed


@pytest.mark.parametrize(
    ("answer", "value", "tolerance", "passed"),
    [
        ("0.4", 0.3, 0.1, True),
        ("1.1", 1, 0.1, True),
        ("0.7", 1, 0.3, True),
        ("0.4000000000000000000000000000000001", 0.3, 0.1, False),
        ("1" + "0" * 40 + "1", "1" + "0" * 41, 0.5, False),
        ("1e999999999", 1, 1, False),
        ("1e" + "9" * 40, 1, 1, False),
    ],
)
async def test_the_tolerance_is_exact_at_its_edge(answer, value, tolerance, passed):
    assert (await grade("number", answer, value=value, tolerance=tolerance)).passed is passed


@pytest.mark.parametrize("answer", ["", "forty-two", "NaN", "Infinity", "x²"])
async def test_an_answer_without_a_number_fails(answer):
    assert await grade("number", answer, value=0) == Grade(False, "the answer holds no number")


@given(st.decimals(-(10**15), 10**15, places=3), st.sampled_from(["f", ",f", "e"]), st.text("ab 12,.-"))
async def test_any_number_is_found_in_any_usual_spelling_after_any_text(number, spelling, before):
    assert (await grade("number", f"{before} {number:{spelling}}.", value=str(number))).passed
