"""Panels, rubrics and caps as a suite writes them."""

import pytest

from housecall.protocol.suite.spec import RunSpec

CASES = "target: cmd:cat\ncases: [{input: a, expected: b}]\n"


def test_a_panel_keeps_its_members_settings_on_the_way_to_a_runner(load):
    (spec,) = load(CASES + "judge: [gpt-4o, {name: claude-sonnet-4-5, temperature: 0}]").runs
    assert spec.as_written()["judge"] == [{"name": "gpt-4o"}, {"name": "claude-sonnet-4-5", "temperature": 0}]
    assert RunSpec.model_validate(spec.as_written()) == spec
    assert [model.name for model in spec.models()] == ["gpt-4o", "claude-sonnet-4-5"]


@pytest.mark.parametrize(
    ("judges", "warned"),
    [
        ("gpt-4o, openai/o3, azure/gpt-5", True),
        ("claude-sonnet-4-5, openrouter/anthropic/claude-haiku-4.5", True),
        ("lab/phi-3, other/phi4", True),
        ("groq/llama-3.3-70b, groq/qwen3-32b", False),
        ("gpt-4o, gpt-5, gemini-2.5-pro", False),
        ("gpt-4o", False),
    ],
)
def test_a_panel_of_one_family_is_warned_of(load, judges, warned):
    for written in (f"judge: [{judges}]", f"checks: [{{type: correct, judge: [{judges}]}}]"):
        assert ["of one family" in warning for warning in load(CASES + written).warnings] == [True] * warned


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("judge: [gpt-4o, openai/gpt-4o]", 'the panel has "openai/gpt-4o" twice'),
        ("judge: []", '"judge" must name 1 to 9 models'),
        ("judge: [gpt-4o, {name: o3, temprature: 0}]", 'unknown key "temprature". Did you mean "temperature"?'),
        ("judge: {name: o3, price: {input: 1}}", '"output" is missing'),
        ("simulated_user: gpt-4o, o3", "must be one model"),
        ("max_cost: 0", '"max_cost" must be more than 0'),
        ("checks: [{type: rubric, judge: o3, dimensions: {}}]", '"dimensions" is empty'),
        ("checks: [{type: rubric, judge: o3, dimensions: {a: ' '}}]", "must not be empty"),
        ("checks: [{type: rubric, judge: o3, dimensions: {a: {description: b, weight: 0}}}]", "must be more than 0"),
        ("checks: [{type: rubric, judge: o3, dimensions: {a: b}, threshold: 0}]", "must be more than 0"),
    ],
)
def test_what_makes_no_sense_is_refused_at_its_line(refusal, written, said):
    message = refusal(CASES + written)
    assert message.startswith("suite.yaml:3:")
    assert said in message


def test_a_bad_cap_is_blamed_on_its_flag(refusal):
    assert refusal(CASES, max_cost=float("nan")).startswith("--max-cost:")
