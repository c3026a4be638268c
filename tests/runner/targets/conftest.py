from contextlib import asynccontextmanager

import pytest

from housecall.protocol.suite.http_target import HttpTarget
from housecall.system.net.client import Http
from housecall.targets.base import TrialContext
from housecall.targets.http.agent import HttpAgent


@pytest.fixture
async def talk(agent, tmp_path):
    """Opens a conversation with `agent`, as a target with these keys."""

    @asynccontextmanager
    async def talk(path="", timeout=60, metadata=None, variables=None, steps=None, **keys):
        trial = TrialContext("ours", timeout, metadata or {}, tmp_path, ([] if steps is None else steps).append)
        spec = HttpTarget.model_validate({"url": agent.chat + path} | keys)
        async with HttpAgent(spec, http, variables).converse(trial) as conversation:
            yield conversation

    async with Http({}) as http:
        yield talk


@pytest.fixture
def ask(talk):
    async def ask(message="Hi", history=(), **keys):
        async with talk(**keys) as conversation:
            return await conversation.send(message, history)

    return ask
