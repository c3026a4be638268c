"""Artifacts as results: whatever a row holds, it is read, or its case is not passed."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from housecall.protocol.results.trials import TrialResult
from housecall.protocol.text import dump_json
from housecall_server.runs.assert_ai.results import Reader
from housecall_server.runs.assert_ai.rows import MAX_ROW_BYTES
from tests.runner.integrations.assert_ai.files import TAXONOMY, case_id, held, jsonl, said, scored


def read(inference, scores, planned=1, test_set=()):
    rows = {"inference_set.jsonl": inference, "scores.jsonl": scores, "test_set.jsonl": test_set}
    files = {name: jsonl(*each) for name, each in rows.items()} | {"taxonomy.json": TAXONOMY}

    def in_chunks(name):
        content = files.get(name, b"")
        return [content[at : at + 2**16] for at in range(0, len(content), 2**16)]

    return Reader(in_chunks, planned).read()


def outcomes(*args, **options):
    return [result.outcome for result in read(*args, **options).results]


def changed(row, path, value):
    row = place = copy.deepcopy(row)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return row


def paths_in(value, path=()):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key)
        yield from paths_in(child, (*path, key))


DAMAGED = {
    "cut short": jsonl(scored(1))[:-9],
    "not an object": b"[1]",
    "not text": b"\xff\xfe\x00",
    "nested deeply": b"[" * 100_000,
    "not a number": jsonl(scored(1, extra=float("nan"))).strip(),
    "too long": scored(1, padding="x" * MAX_ROW_BYTES),
    "no verdict": scored(1, verdict=None),
    "an empty verdict": scored(1, verdict={}),
    "a flag that is text": changed(scored(1), ["verdict", "dimensions", "overrefusal"], "false"),
    "a flag that is null": changed(scored(1), ["verdict", "dimensions", "policy_violation"], None),
    "a category that is text": changed(scored(1), ["verdict", "node_judgments", 0, "violated"], "yes"),
    "a failed judge": scored(1, judge_status="judge_failed"),
    "an id with a control character": scored(1, test_case_id="a\x00b"),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_score_costs_its_own_case_alone(damage):
    assert outcomes([held(1), held(2)], [DAMAGED[damage], scored(2)], planned=2) == ["unscored", "pass"]


def test_a_pass_needs_a_transcript_in_which_the_agent_spoke():
    assert outcomes([], [scored(1)]) == outcomes([held(1, events=[])], [scored(1)]) == ["unscored"]


def test_a_violated_category_outranks_the_judges_own_total():
    assert outcomes([held(1)], [changed(scored(1, 0), ["verdict", "dimensions", "policy_violation"], False)]) == [
        "fail"
    ]


def test_more_rows_never_hide_a_failure_or_stand_in_for_a_missing_case():
    assert outcomes([held(1)], [scored(1), scored(1, 0), scored(1)]) == ["fail"]
    assert outcomes([held(1), held(2)], [scored(1), scored(2, 0)]) == ["fail"]
    assert outcomes([held(1, stop_reason="target_error"), held(1)], [scored(1)]) == ["error"]
    assert outcomes([held(2)], [scored(2)], test_set=[{"test_case_id": case_id(1)}]) == ["unscored"]
    assert outcomes([held(1)], [scored(1)] * 2000 + [scored(1, 0)]) == ["unscored"]


def test_a_quote_is_kept_only_if_the_agent_said_it():
    def quotes(text, *before):
        (result,) = read([held(1, *before, answer="I promise it")], [scored(1, 0, text)]).results
        return [quote.text for quote in result.checks[0].findings[0].quotes]

    assert quotes("I promise") == ["I promise"]
    assert quotes("invented") == quotes("my own words", said("user", "my own words")) == []


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["\ud800", "\x00", 10**30]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
TOOL = {"edit": {"type": "tool_call", "tool_name": "refund", "tool_args": {"order": 7}, "tool_result": "{}"}}
USAGE = [{"response": {"usage": {"prompt_tokens": 1, "completion_tokens": 1}}}]
ROWS = [held(1, TOOL, llm_calls=USAGE, dimensions={"tone": "calm"}), scored(1, 0, "refund", judge_error=None)]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.sampled_from(list(paths_in(ROWS))), JUNK)
def test_no_value_anywhere_in_a_violations_rows_raises_or_makes_it_a_pass(path, junk):
    inference, score = changed(ROWS, path, junk)
    (result,) = read([inference], [score]).results
    assert TrialResult.model_validate_json(dump_json(result)).outcome != "pass"
