import pytest

from tests.discovery.running import running
from tests.docs.reader import write_the_readmes_suite
from tests.server.conftest import cluster
from tests.support.behavior_model import POLICY

__all__ = ["cluster", "running"]


@pytest.fixture
def shop(alone, team, agent, scripted):
    """A project on a team of its own, with the README's suite as suite.yaml."""
    alone.env |= team.env
    agent.answer = lambda *_: f"What is the order number? {POLICY}"
    write_the_readmes_suite(alone, agent.url)
    return alone
