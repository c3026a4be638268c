import pytest

from housecall.protocol.suite.grading import applied_checks
from housecall.protocol.suite.targets import NamedTarget

SUITE = """\
targets: {old: "cmd:cat", new: "http://127.0.0.1:1/chat"}
repeats: 2
gate: {min_pass_rate: 0.5, max_unscored: 3}
cases:
  - {id: a, input: one, expected: x, tags: [smoke]}
  - {id: b, input: two, expected: x, tags: [smoke, slow]}
  - {id: "c,d", input: three, expected: x, tags: other}
"""


def test_flags_replace_the_suites_settings_and_leave_the_rest(load):
    old, new = load(SUITE, repeats=5, concurrency=2, deadline=9.5, min_pass_rate=0).runs
    assert (old.run, new.run) == ("old", "new")
    assert (new.repeats, new.concurrency, new.deadline) == (5, 2, 9.5)
    assert (new.gate.min_pass_rate, new.gate.max_unscored) == (0, 3)


def test_target_replaces_the_suites_own_or_selects_one_of_them(load):
    assert [(run.run, run.target.describe()) for run in load(SUITE, target="py:a:b").runs] == [("default", "py:a:b")]
    assert [(run.run, run.target.describe()) for run in load(SUITE, target="old").runs] == [("old", "cmd:cat")]
    assert [run.target for run in load(SUITE, target="staging").runs] == [NamedTarget(name="staging")]


def test_a_suite_without_a_target_is_left_to_the_device(load):
    assert [run.target for run in load("cases: [{input: hi, expected: x}]").runs] == [NamedTarget()]


def test_judge_satisfies_a_judge_check_and_changes_what_a_bare_expected_means(load):
    suite = "cases: [{input: a, expected: It is on its way.}, {input: b, checks: [{type: criteria, criteria: Kind}]}]"
    loaded = load(suite, judge="scripted/judge")
    (run,) = loaded.runs
    assert [applied_checks(run, case)[0].check.type for case in run.cases] == ["correct", "criteria"]
    assert loaded.warnings == []


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        ({"cases": ("b, a",)}, ["a", "b"]),
        ({"cases": ("c,d", "a")}, ["a", "c,d"]),
        ({"tags": ("slow,other",)}, ["b", "c,d"]),
        ({"cases": ("a,b",), "tags": ("slow",)}, ["b"]),
    ],
)
def test_filters_select_cases_in_the_suites_order(cases, flags, ids):
    assert [case.id for case in cases(SUITE, **flags)] == ids


def test_only_target_selects_runs(load):
    assert [run.run for run in load(SUITE, only_targets=("new",)).runs] == ["new"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"repeats": 0}, '--repeats: "repeats" must be at least 1'),
        ({"repeats": 100_000}, "--repeats: 300,000 trials are past the limit of 200,000"),
        ({"concurrency": 5000}, '--concurrency: "concurrency" must be at most 1,024'),
        ({"deadline": float("nan")}, '--deadline: "deadline" must be a finite number'),
        ({"min_pass_rate": 90.0}, '--min-pass-rate: "min_pass_rate" must be at most 1, not "90".'),
        ({"target": "localhost:8000"}, '--target: "localhost:8000" is not a target.'),
        ({"judge": ""}, "--judge: "),
        ({"cases": ("a,z",)}, '--case: unknown case "z". The suite\'s cases: a, b, c,d.'),
        ({"cases": ("",)}, "--case: no case is named."),
        (
            {"tags": ("smok",)},
            '--tag: unknown tag "smok". Did you mean "smoke"? The suite\'s tags: smoke, slow, other.',
        ),
        ({"only_targets": ("prod",)}, '--only-target: unknown target "prod". The suite\'s targets: old, new.'),
        ({"cases": ("a",), "tags": ("slow",)}, "--case and --tag together select no case."),
    ],
)
def test_a_bad_flag_is_blamed_on_the_flag(refusal, flags, message):
    assert refusal(SUITE, **flags).startswith(message)


def test_the_trial_limit_counts_only_what_is_selected(load, refusal):
    large = SUITE.replace("repeats: 2", "repeats: 200000")
    assert refusal(large).startswith("suite.yaml:2: 600,000 trials are past the limit of 200,000")
    assert load(large, cases=("a",)).runs[0].trial_count == 200_000
