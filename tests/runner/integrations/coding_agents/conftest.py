import os

import pytest

from housecall.system.processes.sandbox import find_sandbox
from tests.runner.integrations.coding_agents.streaming_model import StreamingModel


@pytest.fixture
def model():
    with StreamingModel() as model:
        yield model


@pytest.fixture
async def sandbox(tmp_path):
    found = await find_sandbox(os.environ, hidden=[tmp_path / "suite"])
    if not found.confined:
        pytest.skip(found.why_not)
    return found
