"""A world's calls and those of the agent's other tools, in the order in which they were made."""

import time

import pytest

from housecall import evaluate
from housecall.integrations.worlds.host import in_order
from housecall.protocol.results.trials import ToolCall
from tests.runner.evidence.traces.exporting import batch, post, span, tool
from tests.runner.integrations.worlds.shop import ORDERS, REFUND


def calls(letters):
    return [ToolCall(name=letter) for letter in letters]


@pytest.mark.parametrize(
    ("logged", "reported", "ordered"),
    [
        ("AB", "xAyzBw", "xAyzBw"),
        ("AA", "AxA", "AxA"),
        ("AB", "xy", "ABxy"),
        ("A", "BxA", "xA"),  # B was only claimed
        ("", "xAy", "xy"),
        ("AB", "xByA", "xyAB"),  # the log's own order stands
    ],
)
def test_other_calls_take_their_places_in_the_log(logged, reported, ordered):
    assert in_order(calls(logged), calls(reported), set("AB")) == calls(ordered)


@pytest.mark.parametrize("told_by", ["events", "spans"])
def test_after_holds_between_the_agents_own_tool_and_the_worlds(tmp_path, monkeypatch, told_by):
    monkeypatch.setenv("HOUSECALL_HOME", str(tmp_path / "home"))

    def target(message, context):
        spans = [span(context.traceparent, 1)]
        for name in message.split():
            if name == "refund":
                context.tools["refund"](order=7, amount=1)
            else:
                now = {"startTimeUnixNano": str(time.time_ns()), "endTimeUnixNano": str(time.time_ns())}
                spans.append(span(context.traceparent, 2, 1, attributes=tool(name), **now))
        if told_by == "spans":
            post(f"{context.otlp_endpoint}/v1/traces", batch(*spans))
            return "Done."
        return {"response": "Done.", "events": [{"role": "tool_call", "tool_name": name} for name in message.split()]}

    suite = {
        "world": {"collections": {"orders": ORDERS}, "actions": {"refund": REFUND}},
        "trace": "required" if told_by == "spans" else None,
        "checks": [
            {"type": "tool_called", "tool": "refund", "after": "verify", "times": 1},
            {"type": "tool_called", "tool": "verify", "after": "refund"},
        ],
        "cases": [{"input": "verify refund"}, {"input": "refund verify"}],
    }
    report = evaluate(suite, target, project=tmp_path)
    assert [[check.passed for check in result.checks] for result in report.results] == [[True, False], [False, True]]
