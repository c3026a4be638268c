"""requests_per_minute. A rate of 0.01 stands for "never again within this test"."""

import asyncio
import time

import pytest

from housecall.protocol.suite.cases import Message
from housecall.protocol.suite.models import Model
from housecall.system.providers.chat import Chat
from housecall.system.providers.failures import ModelFailure
from tests.support.scripted_model import Reply, in_turn, scripted_client

HELLO = Chat([Message(role="user", content="Hello")])


async def test_the_lowest_rate_is_shared_by_all_models_of_a_provider():
    models = [Model(name="gpt-a"), Model(name="gpt-b", requests_per_minute=6000)] * 2
    async with scripted_client() as (server, client):
        client.require([Model(name="gpt-c", requests_per_minute=300), *models])
        started = time.monotonic()
        await asyncio.gather(*(client.complete(model, HELLO) for model in models))
    assert [call.at - started >= 0.2 * call.number for call in server.calls] == [True] * 4


async def test_waiting_for_a_turn_counts_neither_as_the_replys_time_nor_against_its_timeout():
    model = Model(name="gpt-a", requests_per_minute=30, timeout=1.5)
    async with scripted_client() as (_, client):
        started = time.monotonic()
        _, second = await asyncio.gather(client.complete(model, HELLO), client.complete(model, HELLO))
        assert second.seconds <= time.monotonic() - started - 2


async def test_a_retry_waits_for_its_turn_too():
    async with scripted_client(in_turn(Reply(status=503), "Hi")) as (server, client):
        started = time.monotonic()
        await client.complete(Model(name="gpt-a", requests_per_minute=60), HELLO)
    assert server.calls[1].at - started >= 1


async def test_another_provider_is_not_held_up():
    slow = Model(name="gpt-a", requests_per_minute=0.01)
    async with scripted_client() as (server, client):
        await client.complete(slow, HELLO)
        waiting = asyncio.create_task(client.complete(slow, HELLO))
        await client.complete(Model(name="claude-a"), HELLO)
        waiting.cancel()
    assert [call.body["model"] for call in server.calls] == ["gpt-a", "claude-a"]


async def test_nobody_waits_for_a_model_that_was_given_up():
    model = Model(name="gpt-a", requests_per_minute=0.01)
    async with scripted_client(in_turn(Reply(status=401))) as (server, client):
        for _ in range(3):
            with pytest.raises(ModelFailure, match="refused the key"):
                await client.complete(model, HELLO)
    assert len(server.calls) == 1
