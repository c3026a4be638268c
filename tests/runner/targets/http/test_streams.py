"""Answers that come as SSE or NDJSON."""

import asyncio

import pytest
from aiohttp import web

from housecall.protocol.suite.http_target import HttpTarget
from housecall.targets.base import AgentError
from housecall.targets.http.custom_reply import CustomReply
from housecall.targets.http.events import Frame
from housecall.targets.replies import TurnInput
from tests.runner.targets.http.serving import NDJSON, SSE, ndjson, sse


def streaming(text, content_type=SSE, then=None):
    async def answer(body, request):
        response = web.StreamResponse(headers={"Content-Type": content_type})
        await response.prepare(request)
        data = text.encode()
        for start in range(0, len(data), 7):
            await response.write(data[start : start + 7])
        if then:
            await then(request, response)
        return response

    return answer


def delta(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


@pytest.mark.parametrize(
    ("text", "content_type", "keys"),
    [
        (sse("Hé", " 4", "2", "[DONE]"), SSE, {}),
        (sse('"Hé"', '" 42"') + "event: done\n", SSE, {}),
        (": ping\n\n" + sse(("token", {"text": "Hé"}), ("other", {"text": "x"}), ("token", {"text": " 42"})), SSE, {}),
        (sse({"type": "delta", "delta": "draft"}, {"type": "final", "response": "Hé 42"}), SSE, {}),
        (sse("Hé", ("step", {"label": "search", "done": True}), " 42"), SSE, {}),
        (sse({"token": "Hé"}, {"token": " 42"}, {"done": True, "response": "Hé 42"}), SSE, {}),
        (sse({"status": "thinking", "content": "Hm"}, {"token": "Hé 42"}), SSE, {}),
        (sse({"type": "start"}, {"type": "text-delta", "id": "1", "delta": "Hé 42"}, "[DONE]"), SSE, {}),
        (sse({"a": {"b": "Hé"}}, {"a": {"b": " 42"}}), SSE, {"response_path": "a.b"}),
        (sse(delta(role="assistant"), delta(content="Hé"), delta("stop", content=" 42")), SSE, {}),
        (ndjson({"message": {"content": "Hé"}}, {"message": {"content": " 42"}, "done": True}), NDJSON, {}),
        (ndjson({"t": "Hé"}, {"t": " 42"}), "text/plain", {"stream": {"text": {"path": "t"}}}),
        (
            sse(("out", {"node": "plan", "t": "x"}), ("out", {"node": "say", "t": "Hé 42"}), ("bye", {})),
            "text/plain",
            {"stream": {"text": {"event": "out", "where": {"node": "say"}, "path": "t"}, "done": "bye"}},
        ),
    ],
)
async def test_the_text_is_put_together(agent, ask, text, content_type, keys):
    agent.answer = streaming(text, content_type)
    answer = await ask(**keys)
    assert answer.output == "Hé 42"
    assert 0 < answer.first_token_seconds <= answer.seconds


async def test_bare_text_that_looks_like_json_stays_text(agent, ask):
    agent.answer = streaming(sse("Use ", '"this"', " or ", '{"type": "done"}'))
    assert (await ask()).output == 'Use "this" or {"type": "done"}'


@pytest.mark.parametrize("event", ["sources", "tool_call", "step", "error"])
def test_an_event_that_is_too_deep_to_write_out_is_the_agents_error(event):
    deep = []
    for _ in range(100_000):
        deep = [{"args": deep}] if event == "tool_call" else [deep]
    with pytest.raises(AgentError, match="OutputTooLarge"):
        CustomReply(HttpTarget(url="http://127.0.0.1/"), TurnInput("Hi"), print).take_frame(
            Frame(event, deep, "[]", event)
        )


async def test_steps_are_shown_and_are_no_part_of_the_answer(agent, ask):
    agent.answer = streaming(
        sse(
            ("step", {"label": "Searching"}),
            ("sources", ["a passage"]),
            ("tool_call", {"name": "find", "args": {"n": 1}}),
            ("tool_result", {"name": "find", "result": 0}),
            ("token", {"text": "Hello"}),
            ("done", {"thread": "t1", "usage": {"output_tokens": 3}}),
        )
    )
    steps = []
    answer = await ask(steps=steps)
    assert (steps, answer.output, answer.context) == (["Searching"], "Hello", ["a passage"])
    assert [(call.name, call.args, call.result) for call in answer.tool_calls] == [("find", {"n": 1}, 0)]
    assert answer.usage.output_tokens == 3
    assert "Searching" not in answer.model_dump_json()


async def test_tool_events_of_any_shape_are_read_by_path(agent, ask):
    events = [{"event": "on_tool_start", "name": "find", "data": {"input": {"n": 1}}}, {"event": "say", "data": "Hi"}]
    agent.answer = streaming(ndjson(*events), NDJSON)
    answer = await ask(stream={"tool_call": {"event": "on_tool_start", "args_path": "data.input"}, "text": "say"})
    assert (answer.output, answer.tool_calls[0].name, answer.tool_calls[0].args) == ("Hi", "find", {"n": 1})


async def test_openai_tool_calls_are_joined_from_their_fragments(agent, ask):
    def fragment(index, arguments, name=None):
        head = {"id": name} if name else {}
        return delta(tool_calls=[{"index": index, **head, "function": {"name": name, "arguments": arguments}}])

    fragments = [fragment(0, '{"n"', "a"), fragment(1, "{}", "b"), fragment(0, ": 1}"), fragment(0, "", "c")]
    agent.answer = streaming(sse(*fragments, {"choices": [], "usage": {"prompt_tokens": 9}}, "[DONE]"))
    answer = await ask()
    assert [(call.name, call.args) for call in answer.tool_calls] == [("a", {"n": 1}), ("b", {}), ("c", None)]
    assert (answer.output, answer.usage.input_tokens) == ("", 9)


async def crash(request, response):
    request.transport.close()


async def go_quiet(request, response):
    await asyncio.Event().wait()


async def babble(request, response):
    while True:
        await response.write(sse("x" * 10_000).encode())


@pytest.mark.parametrize(
    ("answer", "keys", "message"),
    [
        (streaming(sse("Hel"), then=crash), {}, "StreamCut"),
        (streaming(sse("Hel") + "data: l"), {}, "StreamCut"),
        (streaming('{"text": "Hel"}\n{"text": "l', NDJSON), {}, "StreamCut"),
        (streaming('{"text": "Hel"}\nTraceback (most recent call last):\n', NDJSON), {}, "WrongShape.*not JSON"),
        (streaming(sse("Hel")), {"stream": {"done": "end"}}, "StreamCut"),
        (streaming(sse(delta(content="Hel"))), {}, "StreamCut"),
        (streaming(sse("Hel"), then=go_quiet), {"timeout": 0.5}, "the stream did not end"),
        (streaming("", then=babble), {}, "OutputTooLarge"),
        (streaming(sse("Hel", ("error", {"message": "Out of memory"}))), {}, "streamed an error: Out of memory"),
        (streaming(sse(delta(content="Hel"), {"error": {"message": "Overloaded"}})), {}, "an error: Overloaded"),
        (streaming(sse("Hel", ("error", ""))), {}, "streamed an error"),
        (streaming(sse("Hel", {"error": "Crashed"})), {}, "streamed an error: Crashed"),
        (streaming(ndjson({"response": "Hel", "done": False}), NDJSON), {}, "StreamCut"),
        (streaming(sse({"type": "begin"}, {"type": "out", "text": "Hi"})), {}, "event: out, path: text"),
        (streaming(sse(("step", "Thinking"))), {}, "WrongShape: no event"),
        (streaming(sse(("out", {"text": "Hi"}))), {}, "stream: {text: {event: out, path: text}}"),
    ],
)
async def test_a_stream_that_is_not_a_whole_answer_is_an_error(agent, ask, answer, keys, message):
    agent.answer = answer
    with pytest.raises(AgentError, match=message):
        await ask(**keys)
    assert len(agent.bodies) == 1


async def test_an_agent_may_finish_its_work_after_its_last_event(agent, ask):
    saved = []

    async def save(request, response):
        await asyncio.sleep(0.05)
        saved.append(True)

    agent.answer = streaming(sse("Hello", "[DONE]"), then=save)
    assert ((await ask()).output, saved) == ("Hello", [True])
    agent.answer = streaming(sse("Hello", "[DONE]"), then=go_quiet)
    assert (await ask()).output == "Hello"
