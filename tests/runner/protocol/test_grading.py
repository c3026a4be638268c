import pytest

from housecall.protocol.suite.cases import Case, dump_cases, load_cases
from housecall.protocol.suite.grading import applied_checks, find_faults
from housecall.protocol.suite.spec import Suite

FAST = {"type": "max_seconds", "value": 1}
KIND = {"type": "criteria", "criteria": ["Kind"]}
JUDGED = {"judge": "scripted/judge"}


def suite(*cases, **fields):
    return Suite.model_validate({"name": "s", "cases": list(cases), **fields})


@pytest.mark.parametrize(
    ("case", "fields", "applied"),
    [
        ({"input": "a", "expected": "x"}, {}, [("contains", "x", None)]),
        ({"input": "a", "expected": "x"}, {"judge": "scripted/judge"}, [("correct", "x", None)]),
        (
            {"input": "a", "expected": "x", "checks": [FAST]},
            {"checks": [{"type": "equals"}]},
            [("equals", "x", None), ("max_seconds", "x", None)],
        ),
        (
            {"expected": "x", "turns": [{"input": "a", "expected": "y"}, {"input": "b", "checks": [FAST]}]},
            {},
            [("contains", "y", 0), ("max_seconds", "x", 1), ("contains", "x", None)],
        ),
        ({"expected": "x", "turns": [{"input": "a", "checks": [{"type": "equals"}]}]}, {}, [("equals", "x", 0)]),
        ({"input": "a", "expected": "x"}, {"checks": [FAST]}, [("max_seconds", "x", None), ("contains", "x", None)]),
        ({"input": "a", "expected": "3*4=12\n#### 12"}, {}, [("number", "3*4=12\n#### 12", None)]),
        (
            {"turns": [{"input": "a", "expected": "y", "checks": [FAST]}], "checks": [FAST]},
            {},
            [("max_seconds", "y", 0), ("max_seconds", None, None), ("contains", "y", 0)],
        ),
        ({"input": "a", "expected": "x", "checks": [KIND]}, JUDGED, [("criteria", "x", None)]),
        (
            {"input": "a", "expected": "x", "checks": [{"type": "grounded"}]},
            JUDGED,
            [("grounded", "x", None), ("correct", "x", None)],
        ),
        (
            {"expected": "x", "turns": [{"input": "a", "checks": [KIND]}, {"input": "b"}]},
            JUDGED,
            [("criteria", "x", 0), ("correct", "x", None)],
        ),
    ],
)
def test_a_case_gets_the_written_checks_or_the_default_one(case, fields, applied):
    plan = suite(case, **fields)
    assert [(check.type, expected, turn) for check, expected, turn, _ in applied_checks(plan, plan.cases[0])] == applied


def test_a_missing_judge_is_one_fault_however_many_cases_it_touches():
    plan = suite({"input": "a"}, {"input": "b"}, checks=[FAST, {"type": "criteria", "criteria": ["Kind"]}])
    assert [fault.where for fault in find_faults(plan)] == [("checks", 1)]


def test_an_empty_expected_is_a_fault_at_its_own_turn():
    (fault,) = find_faults(suite({"turns": [{"input": "a"}, {"input": "b", "expected": ""}]}))
    assert fault.where == ("cases", 0, "turns", 1, "expected")
    assert "could not fail" in fault.message


def test_a_default_id_follows_the_content_but_not_tags_or_key_order():
    case = Case(input={"a": 1, "b": 2}, expected="x")
    assert case.id == Case(expected="x", input={"b": 2, "a": 1}, tags=["t"]).id
    assert case.id != Case(input={"a": 1, "b": 2}, expected="y").id


def test_cases_survive_the_trip_through_a_blob():
    cases = [Case(input="a\u2028\n", expected="007"), Case(input={"n": None}, checks=[{"type": "equals", "value": 0}])]
    assert list(load_cases(dump_cases(cases))) == cases
