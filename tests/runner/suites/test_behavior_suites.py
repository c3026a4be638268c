"""Suites with a behavior or a scenario, and suites that we write ourselves."""

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from housecall.protocol.suite.spec import RunSpec
from housecall.suites.write import suite_text

CHECK = "checks: [{type: behavior, description: D, categories: [{id: late, name: N, definition: D}%s]}]\n"


@pytest.mark.parametrize(
    ("written", "name", "description"),
    [
        ("unfounded-promises", "unfounded-promises", None),
        ("Never swears.", None, "Never swears."),
        ("不要承诺退款", None, "不要承诺退款"),
        ("{name: mine, description: Is kind, prompts: 3}", "mine", "Is kind"),
    ],
)
def test_a_behavior_is_a_name_a_sentence_or_a_mapping(load, written, name, description):
    (run,) = load(f"judge: openai/j\nbehavior: {written}\n", regenerate=True).runs
    assert (run.behavior.name, run.behavior.description, run.behavior.regenerate) == (name, description, True)


@pytest.mark.parametrize(
    ("suite", "where", "said"),
    [
        ("judge: a/b\nbehavior: invented-fact", 2, 'Did you mean "invented-facts"?'),
        ("judge: a/b\nbehavior:\n  prompts: 1\n  name: invented-fact", 4, "no built-in behavior"),
        ("name: x\nbehavior: Is kind", 2, "needs a model to write its cases"),
        ("behavior:\n  name: wrong-tool\n  promts: 3", 3, 'Did you mean "prompts"?'),
        ("judge: a/b\nbehavior: Is kind\nchecks: [{type: contains}]", 3, "generated cases do not have"),
        ("cases:\n  - expected: x\n    scenario: {goal: Hi}", 3, "needs a model to play its user"),
        ("judge: a/b\n" + CHECK % "" + "cases:\n  - input: Hi\n    tags: category:lat", 5, '"category:late"?'),
        ("judge: a/b\n" + CHECK % ", {id: late, name: M, definition: E}" + "cases: [{input: Hi}]", 2, "two categories"),
    ],
)
def test_a_fault_is_named_with_its_line(refusal, suite, where, said):
    message = refusal(suite)
    assert message.startswith(f"suite.yaml:{where}: ") and said in message


@pytest.mark.parametrize("flags", [{"cases": ("a",)}, {"tags": ("a",)}])
def test_cases_cannot_be_selected_before_they_exist(refusal, flags):
    assert "housecall generate" in refusal("judge: a/b\nbehavior: Is kind", **flags)


def test_regenerate_says_when_there_is_nothing_to_regenerate(load):
    (warning,) = load("cases: [{input: Hi, expected: Hi}]", regenerate=True).warnings
    assert warning.startswith("--regenerate changes nothing")


PIECES = [" ", "  ", "\n", "\t", "\r", "#", ": ", "- ", "'", '"', "\\", "null", "007", "\x85", "\xa0", "w" * 70, "é😀"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given((st.text() | st.lists(st.sampled_from(PIECES)).map("".join)).filter(str.strip))
@example("null")
@example("1.10")
@example("${HOME} {{x}} &a *b\n---\n")
def test_a_written_suite_loads_back_to_the_same_run(load, text):
    cases = [{"id": "a", "input": text, "tags": ["tone:plain"]}, {"id": "b", "scenario": {"goal": text}}]
    check = {"type": "tool_called", "tool": "t", "args": {"text": text, "n": 7, "yes": True}}
    run = RunSpec(suite="s", target="http://localhost:1/chat", judge="a/b", repeats=2, checks=[check], cases=cases)
    loaded = load(suite_text([run], [text]).encode())
    assert (loaded.runs[0].model_dump(), loaded.warnings) == (run.model_dump(), [])
