"""A model that is given a skill, against a scripted model."""

import asyncio
from pathlib import Path

import pytest

from housecall.protocol.suite.spec import Skill
from housecall.protocol.suite.targets import ModelTarget
from housecall.targets.base import TargetFailure, TrialContext
from housecall.targets.model import ModelAgent
from tests.support.scripted_model import KEY, Reply, scripted_client

SKILL = Skill(name="notes", context="Take notes. " * 500)
SYSTEM = f"{SKILL.context}\n\nBe brief"
MARKED = [{"type": "text", "text": SYSTEM, "cache_control": {"type": "ephemeral"}}]


def skilled(client, name="gpt-4o"):
    return ModelAgent(ModelTarget(name=name, system="Be brief", retries=0), client, skill=SKILL)


async def send(agent):
    async with agent.converse(TrialContext("c1", 60, {}, Path("unused"))) as conversation:
        return await conversation.send("Hello", ())


@pytest.mark.parametrize(
    ("model", "system"),
    [
        ("gpt-4o", SYSTEM),
        ("claude-opus-4-5", MARKED),
        ("openrouter/anthropic/claude-opus-4.5", MARKED),
        ("openrouter/openai/gpt-4o", SYSTEM),
    ],
    ids=["openai", "anthropic", "anthropic on openrouter", "openai on openrouter"],
)
async def test_the_skill_leads_the_system_text_and_is_marked_where_caching_needs_it(model, system):
    async with scripted_client() as (server, client):
        client.supply({"OPENROUTER_BASE_URL": server.base_url, "OPENROUTER_API_KEY": KEY})
        await send(skilled(client, model))
    body = server.calls[0].body
    assert body.get("system", body["messages"][0]["content"]) == system


@pytest.mark.parametrize("first", [Reply("Hi"), Reply(status=500)])
async def test_the_first_call_fills_the_cache_alone_and_then_the_rest_go_together(first):
    beside_the_first, together = [], asyncio.Barrier(3)

    async def script(call):
        if call.number:
            await asyncio.wait_for(together.wait(), 30)
            return "Hi"
        await asyncio.sleep(0.1)
        beside_the_first.extend(server.calls[1:])
        return first

    async with scripted_client(script) as (server, client):
        agent = skilled(client)
        answers = await asyncio.gather(*(send(agent) for _ in range(4)), return_exceptions=True)
    assert beside_the_first == []
    assert [answer.output for answer in answers[1:]] == ["Hi"] * 3
    assert isinstance(answers[0], TargetFailure) is (first.status == 500)
