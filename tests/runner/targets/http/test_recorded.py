"""Streams recorded from the apps in tests/frameworks, named SHAPE.SERVER.sse. Their model was scripted.

Each is the reply to the question below. The RAW and STATE_SNAPSHOT events of AG-UI's LangGraph server are left out.
"""

from pathlib import Path

import pytest

from housecall.targets.base import AgentError
from housecall.targets.http.adapter import shape_of
from tests.runner.targets.http.serving import replying

QUESTION = "Where is order 1001?"
FILES = sorted(Path(__file__).with_name("recorded").glob("*.sse"))
each_recording = pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)


def shape(file):
    return file.name.partition(".")[0]


@each_recording
async def test_the_answer_and_the_call_are_read(agent, ask, file):
    agent.answer = replying(file.read_text())
    answer = await ask(QUESTION, shape=shape(file))
    assert answer.output.startswith("I looked it up: ") and answer.output.count("Order 1001 is shipped.") == 1
    assert "thought" not in answer.output
    assert [(call.name, call.args) for call in answer.tool_calls] == [("order_status", {"order_id": "1001"})]
    assert bool(answer.witnesses) == (shape(file) != "a2a")
    assert shape_of(file.read_text()) in (shape(file), None)


@each_recording
async def test_a_stream_that_stops_after_any_event_is_an_error_or_has_the_whole_answer(agent, ask, file):
    events = [f"{event}\n\n" for event in file.read_text().split("\n\n") if event.strip()]
    for count in range(len(events)):
        agent.answer = replying("".join(events[:count]))
        try:
            answer = await ask(QUESTION, shape=shape(file))
        except AgentError:
            continue
        # Responses lets a reply end with a call for its client to make.
        assert "1001 is shipped." in answer.output or (shape(file) == "responses" and answer.tool_calls), count


@pytest.mark.parametrize(
    "file", [file for file in FILES if shape(file) in ("ag-ui", "vercel")], ids=lambda file: file.stem
)
async def test_a_described_target_finds_the_call_in_a_protocols_stream(agent, ask, file):
    agent.answer = replying(file.read_text())
    answer = await ask(QUESTION, stream={"text": {"path": "delta"}})
    assert answer.output == "I looked it up: Order 1001 is shipped."
    (call,) = answer.tool_calls
    assert call.args == {"order_id": "1001"}
