import pytest

from tests.docs.reader import write_the_readmes_suite
from tests.runner.device.discovery.running import running
from tests.server.conftest import cluster
from tests.support.behavior_model import POLICY

__all__ = ["cluster", "running"]


@pytest.fixture
def agent(agent):
    """It lists its tool calls, as the README's does."""
    agent.answer = lambda body, _: {"response": f"You said: {body['message']}", "events": []}
    return agent


@pytest.fixture
def shop(alone, team, agent, scripted):
    """A project on a team of its own, with the README's suite as suite.yaml."""
    alone.env |= team.env
    agent.answer = lambda *_: {"response": f"What is the order number? {POLICY}", "events": []}
    write_the_readmes_suite(alone, agent.url)
    return alone
