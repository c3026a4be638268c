"""Calls that succeed, at once or after a retry or a change of dialect."""

import asyncio

import pytest

from housecall.protocol.results.trials import Usage
from housecall.protocol.suite.cases import Message
from housecall.protocol.suite.models import Model
from housecall.system.providers.chat import Chat
from housecall.system.providers.failures import ModelFailure
from tests.support.scripted_model import KEY, Reply, in_turn, scripted_client

HELLO = Chat([Message(role="user", content="Hello")])
FOR_JSON = Chat(HELLO.messages, schema={"type": "object", "properties": {}})
GPT, CLAUDE = Model(name="gpt-4o"), Model(name="claude-x")


async def test_openai_tokens_are_counted_with_the_cached_ones_included():
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 60}}
    async with scripted_client(in_turn(Reply("Hi", usage=usage))) as (server, client):
        reply = await client.complete(GPT, HELLO)
        again = await client.complete(GPT, HELLO)
    assert reply.text == "Hi"
    assert reply.usage == Usage(calls=1, input_tokens=100, output_tokens=20, cached_tokens=60, cost_usd=0.000375)
    assert again.usage == reply.usage
    assert server.calls[0].headers["Authorization"] == f"Bearer {KEY}"


async def test_anthropic_tokens_are_summed_and_its_thinking_is_left_out():
    body = {
        "content": [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hi"}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300},
    }
    async with scripted_client(in_turn(Reply(body=body))) as (_, client):
        reply = await client.complete(CLAUDE, HELLO)
    assert (reply.text, reply.usage) == (
        "Hi",
        Usage(calls=1, input_tokens=321, cached_tokens=300, cache_write_tokens=20),
    )


@pytest.mark.parametrize("count", [-1, "7", 1.5, True, None, 10**30, {}])
async def test_a_senseless_token_count_does_not_cost_the_reply(count):
    async with scripted_client(in_turn(Reply("Hi", usage={"prompt_tokens": count}))) as (_, client):
        assert (await client.complete(GPT, HELLO)).usage == Usage(calls=1)


@pytest.mark.parametrize(
    "first",
    [
        *(Reply(status=status) for status in (408, 409, 429, 500, 503, 529)),
        Reply(status=400, headers={"x-should-retry": "true"}),
        Reply(hang_up=True),
        Reply(body={"error": {"code": 502, "message": "upstream failed"}}),
        Reply(body={"choices": [{"message": {"content": 7}}]}),
        Reply(body=b"<html>"),
        Reply(body=b"[" * 100_000),
    ],
)
async def test_a_passing_failure_is_retried(first):
    async with scripted_client(in_turn(first, "Hi")) as (server, client):
        reply = await client.complete(GPT, HELLO)
    assert (reply.text, len(server.calls)) == ("Hi", 2)


@pytest.mark.parametrize(
    "limited",
    [
        Reply(status=429, headers={"Retry-After": "1"}),
        Reply(status=429, body=[{"error": {"message": "Slow down", "details": [{"retryDelay": "1s"}]}}]),
    ],
)
async def test_the_wait_that_a_server_asks_for_is_kept(limited):
    async with scripted_client(in_turn(limited, "Hi")) as (server, client):
        await client.complete(GPT, HELLO)
    assert server.calls[1].at - server.calls[0].at >= 1


@pytest.mark.parametrize(
    ("retries", "headers", "calls"),
    [(None, {"retry-after-ms": "1"}, 5), (1, {}, 2), (0, {}, 1), (3, {"x-should-retry": "false"}, 1)],
)
async def test_retries_are_bounded(retries, headers, calls):
    async with scripted_client(in_turn(Reply("Down", status=503, headers=headers))) as (server, client):
        with pytest.raises(ModelFailure, match="503: Down") as failure:
            await client.complete(Model(name="gpt-4o", retries=retries), HELLO)
    assert (len(server.calls), failure.value.fatal) == (calls, False)


def format_of(call):
    return call.body.get("response_format", {}).get("type")


async def test_a_refused_format_is_weakened_and_remembered_without_using_up_retries():
    def script(call):
        return Reply("response_format is unavailable", status=400) if format_of(call) else "{}"

    async with scripted_client(script) as (server, client):
        for _ in range(2):
            await client.complete(Model(name="gpt-4o", retries=0), FOR_JSON)
    assert [format_of(call) for call in server.calls] == ["json_schema", "json_object", None, None]


async def test_calls_that_are_refused_together_weaken_the_format_by_one_step():
    def script(call):
        return Reply("json_schema is not supported", status=400, delay=0.05) if call.schema else "{}"

    async with scripted_client(script) as (server, client):
        await asyncio.gather(*(client.complete(GPT, FOR_JSON) for _ in range(8)))
    assert [format_of(call) for call in server.calls if not call.schema] == ["json_object"] * 8


async def test_anthropic_is_asked_by_the_prompt_alone_once_it_refuses_the_schema():
    refusal = Reply("output_config.format: not supported for this model", status=400)
    async with scripted_client(lambda call: refusal if call.schema else "{}") as (server, client):
        await client.complete(CLAUDE, FOR_JSON)
    assert ["output_config" in call.body for call in server.calls] == [True, False]


async def test_a_server_that_refuses_every_dialect_is_not_asked_forever():
    async with scripted_client(in_turn(Reply("bad response_format", status=400))) as (server, client):
        with pytest.raises(ModelFailure, match="bad response_format"):
            await client.complete(GPT, FOR_JSON)
    assert len(server.calls) == 3


async def test_a_refused_token_key_is_swapped_for_the_other():
    refusal = Reply("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", status=400)
    async with scripted_client(lambda call: refusal if "max_tokens" in call.body else "Hi") as (server, client):
        for _ in range(2):
            await client.complete(Model(name="scripted/m", max_tokens=9), HELLO)
    assert [call.body.get("max_completion_tokens") for call in server.calls] == [None, 9, 9]
