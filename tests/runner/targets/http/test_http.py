import asyncio
import json
import socket

import pytest
from aiohttp import web

from housecall.protocol.limits import MAX_ANSWER_BYTES
from housecall.protocol.suite.cases import Message
from housecall.targets.base import AgentError, AgentUnreachable
from tests.support.proxy import hang_up


async def test_history_holds_the_earlier_turns_and_on_request_the_message(agent, ask):
    earlier = {"role": "user", "content": "Before"}
    await ask(history=[Message(**earlier)])
    await ask(history=[Message(**earlier)], history_includes_message=True)
    assert [body["history"] for body in agent.bodies] == [[earlier], [earlier, {"role": "user", "content": "Hi"}]]


async def test_tool_calls_are_joined_to_their_results(agent, ask):
    events = [
        {"role": "tool_call", "tool_name": "find", "tool_args": {"n": 1}, "tool_call_id": "a"},
        {"role": "tool_call", "tool_name": "find", "tool_args": '{"n": 2}', "tool_call_id": "b"},
        {"role": "tool_result", "tool_call_id": "b", "content": "two"},
        {"role": "tool_result", "tool_name": "find", "content": "one"},
        {"role": "assistant", "content": "thinking"},
    ]
    agent.answer = lambda *_: {"response": "", "events": events, "usage": {"prompt_tokens": 3, "output_tokens": -1}}
    answer = await ask()
    assert [(call.args, call.result) for call in answer.tool_calls] == [({"n": 1}, "one"), ({"n": 2}, "two")]
    assert (answer.output, answer.usage.input_tokens, answer.usage.output_tokens) == ("", 3, 0)


@pytest.mark.parametrize(
    "reply",
    [
        {"events": [], "tool_calls": [{"name": "rm"}]},
        {"events": [{"role": "assistant", "content": "Hm"}], "tool_calls": [{"name": "rm"}]},
        {"events": [{"role": "assistant", "type": "tool_call", "name": "rm"}]},
    ],
)
async def test_no_tool_call_is_overlooked(agent, ask, reply):
    agent.answer = lambda *_: {"response": "Done"} | reply
    assert [call.name for call in (await ask()).tool_calls] == ["rm"]


async def test_a_mistyped_events_path_is_not_read_as_no_calls(ask):
    with pytest.raises(AgentError, match='nothing at "stepz"'):
        await ask(events_path="stepz")
    assert (await ask(events_path="steps?")).tool_calls == []


@pytest.mark.parametrize("keys", [{}, {"method": "PUT"}, {"method": "GET", "path": "?q={{input}}"}])
async def test_a_dropped_call_is_never_sent_again(agent, ask, keys):
    agent.answer = lambda *_: "Hello"
    await ask(**keys)
    agent.answer = lambda _, request: hang_up(request)
    with pytest.raises(AgentError, match="ConnectionLost"):
        await ask(**keys)
    assert len(agent.requests) == 2


async def test_a_connection_that_never_opens_is_not_a_slow_agent(ask):
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
        pytest.raises(AgentUnreachable),
    ):
        await ask(url=f"http://127.0.0.1:{full.getsockname()[1]}/chat", timeout=1)


async def flood(body, request):
    response = web.StreamResponse()
    await response.prepare(request)
    while True:
        await response.write(b"x" * 65536)


async def cut_short(body, request):
    response = web.StreamResponse(headers={"Content-Length": "100"})
    await response.prepare(request)
    await response.write(b'{"response": "Hel')
    request.transport.close()
    return response


def nested(depth):
    return json.loads("[" * depth + "1" + "]" * depth)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda *_: web.Response(status=500, text="It broke"), "HTTP 500: It broke"),
        (lambda *_: web.Response(status=503, headers={"Retry-After": "86400"}), "HTTP 503"),
        (lambda _, request: hang_up(request), "ConnectionLost"),
        (cut_short, "ConnectionLost"),
        (lambda *_: web.Response(text="<html>Hello</html>"), "WrongShape.*\n<html>Hello"),
        (lambda *_: {"reply": "Hello"}, 'WrongShape.*"response_path: reply".*\n{"reply"'),
        (lambda *_: {"response": None}, "WrongShape"),
        (lambda *_: {"response": float("nan")}, "WrongShape.*NaN is not a finite"),
        (lambda *_: {"response": "", "error": "LLM quota"}, "reported an error: LLM quota"),
        (lambda *_: web.Response(text="[" * 100_000), "WrongShape"),
        (lambda *_: {"response": "", "events": "refund"}, "WrongShape.*events"),
        (lambda *_: {"response": "", "events": [{"role": "tool_call"}]}, "WrongShape.*tool_name"),
        (flood, "OutputTooLarge.*1 MiB"),
        (lambda *_: "é" * (MAX_ANSWER_BYTES // 2 + 1), "OutputTooLarge.*1 MiB"),
        (lambda *_: {"response": [0] * 20_000}, "OutputTooLarge.*20,000"),
        (lambda *_: {"response": nested(33)}, "OutputTooLarge.*32"),
    ],
)
async def test_a_bad_answer_is_an_error_that_says_why_and_is_not_paid_for_twice(agent, ask, answer, message):
    agent.answer = answer
    with pytest.raises(AgentError, match=message):
        await ask()
    assert len(agent.bodies) == 1


@pytest.mark.parametrize(
    "output", ["\x01" * MAX_ANSWER_BYTES, [0] * 19_999, nested(32)], ids=["size", "values", "depth"]
)
async def test_an_answer_at_the_limit_is_taken(agent, ask, output):
    agent.answer = lambda *_: {"response": output}
    assert (await ask()).output == output


async def test_a_hung_agent_times_out(agent, ask):
    agent.answer = lambda *_: asyncio.Event().wait()
    with pytest.raises(AgentError, match=r"Timeout: no answer within 0\.2 s"):
        await ask(timeout=0.2)


@pytest.mark.parametrize("status", [429, 503])
async def test_a_call_that_surely_did_no_work_is_retried(agent, ask, status):
    agent.answer = lambda *_: web.Response(status=status) if len(agent.bodies) == 1 else "Hello"
    assert (await ask()).output == "Hello"
