"""The loopback adapter, called as assert-ai calls it, in front of a real Python target."""

import os
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest
from yarl import URL

from housecall.integrations.assert_ai.endpoint import Conversations, Limits, open_adapter
from housecall.protocol.suite.targets import PythonTarget
from housecall.system.project import open_project
from housecall.targets.kinds import launcher_for

AGENT = """
import os

def reply(message):
    if message == "crash":
        raise ValueError("no stock\\r\\nX-Header: é")
    return "same" if message == "Hi" else str(os.getpid())
"""


@pytest.fixture
def adapter(tmp_path):
    @asynccontextmanager
    async def opened(max_turns=3):
        (tmp_path / "shop.py").write_text(AGENT)
        async with (
            open_project(tmp_path, {"PATH": os.environ["PATH"]}) as project,
            launcher_for(PythonTarget(function="shop:reply"), project).open(tmp_path / "log") as target,
        ):
            conversations = Conversations(target, Limits(max_turns, 4, 30), tmp_path / "trials", lambda: {"prompt"})
            async with open_adapter(conversations, tmp_path / "memo") as listening:
                yield listening

    return opened


async def say(http, url, *messages):
    """The last of the user's messages. The answers in between are not the agent's, as when assert-ai masks them."""
    history = [
        {"role": role, "content": text} for each in messages for role, text in [("user", each), ("assistant", "")]
    ]
    async with http.post(url, json={"message": messages[-1], "history": history[:-1]}) as reply:
        return (await reply.json())["response"] if reply.ok else f"{reply.status} {reply.reason}"


async def test_conversations_that_begin_alike_stay_apart_also_over_a_new_connection(adapter):
    async with adapter() as open_, aiohttp.ClientSession() as one, aiohttp.ClientSession() as two:
        assert [await say(one, open_.url, "Hi"), await say(two, open_.url, "Hi")] == ["same", "same"]
        second, first = await say(two, open_.url, "Hi", "two"), await say(one, open_.url, "Hi", "one")
        assert first != second
        async with aiohttp.ClientSession() as new:
            assert await say(new, open_.url, "Hi", "one", "again") == first
            assert await say(new, open_.url, "Hi", "two", "again") == second


async def test_a_prompt_gives_its_process_back_and_a_scenario_keeps_it(adapter):
    async with adapter() as open_, aiohttp.ClientSession() as http:
        assert len({await say(http, open_.url, "prompt") for _ in range(6)}) == 1
        assert len({await say(http, open_.url, f"scenario {n}") for n in range(3)}) == 3


async def test_only_its_own_path_reaches_the_agent_and_a_failure_is_one_line(adapter):
    async with adapter() as open_, aiohttp.ClientSession() as http:
        for path in ("/", "/chat", f"/{open_.secret[:-1]}", f"/{open_.secret}/x"):
            assert await say(http, URL(open_.url).with_path(path), "Hi") == "404 Not Found"
        async with http.post(open_.url, data=b"{") as reply:
            assert reply.status == 400
        assert open_.answers == open_.failures == 0
        failure = await say(http, open_.url, "crash")
        assert failure.startswith("502") and "no stock X-Header: é" in failure


async def test_it_closes_after_an_error_and_comes_back_at_the_same_address_if_it_can(adapter):
    with pytest.raises(KeyError):
        async with adapter() as first:
            raise KeyError
    async with adapter() as second:
        assert (second.url, second.moved) == (first.url, False)
    with socket.create_server(("127.0.0.1", URL(first.url).port)):
        async with adapter() as third:
            assert third.moved and third.secret != first.secret
