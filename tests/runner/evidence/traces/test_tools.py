"""An agent's own account of its tool calls, joined with its spans'."""

import json

import pytest

from housecall.evidence.tool_calls import merge
from housecall.evidence.traces.otlp import ExportedSpan, call_in
from housecall.protocol.results.trials import ToolCall


def calls(written):
    """`a1 b` is a call of `a` with n=1, and one of `b` whose arguments are not known."""
    return [ToolCall(name=word[0], args={"n": word[1:]} if word[1:] else {}) for word in written.split()]


@pytest.mark.parametrize(
    ("reported", "traced", "merged"),
    [
        ("a1 b2", "a1 b2", "a1 b2"),
        ("a1", "a1 a1", "a1 a1"),
        ("a1 a1", "a1", "a1 a1"),
        ("a1 b", "a b2", "a1 b2"),
        ("a1", "a2", "a1 a2"),
        ("a a1", "a1 a2", "a1 a2"),
        ("x a1 y c3", "a1 b2 c3", "x a1 y b2 c3"),
        ("a1 b2", "b2 a1", "b2 a1"),
        ("a1 b2", "", "a1 b2"),
    ],
)
def test_each_call_counts_once_and_none_is_hidden(reported, traced, merged):
    assert merge(calls(reported), calls(traced)) == calls(merged)


@pytest.mark.parametrize(
    ("recorded", "args"),
    [
        ({"kwargs": {"order": 7}}, {"order": 7}),  # LlamaIndex
        ({"args": [], "sanitize_inputs_outputs": False, "kwargs": {"order": 7}}, {"order": 7}),  # smolagents
        ({"args": [7], "kwargs": {}}, 7),
        ({"args": ["-l"]}, {"args": ["-l"]}),
    ],
)
def test_a_wrapped_functions_arguments_are_the_tools(recorded, args):
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "refund", "input.value": json.dumps(recorded)}
    assert call_in(ExportedSpan("t", "s", "", "refund", "", 0, 1, None, attributes)).args == args
