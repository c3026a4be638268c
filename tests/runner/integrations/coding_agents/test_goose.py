"""goose's adapter, against a stand-in. The real goose is not run."""

import json
from pathlib import Path

import pytest

from housecall.targets.base import AgentUnreachable
from tests.runner.integrations.coding_agents import goose_stand_in, mcp_server
from tests.runner.integrations.coding_agents.streaming_model import KEY, Refuse, Say, Use, Write, replies
from tests.runner.integrations.coding_agents.support import HttpMcp, coding_agent, stand_in, trial_in
from tests.runner.system.processes.support import ask


@pytest.fixture
def goose(tmp_path, model):
    program = stand_in(tmp_path, Path(goose_stand_in.__file__).read_text())
    return lambda **spec: coding_agent(tmp_path, model.env, agent="goose", model="scripted/m", bin=program, **spec)


async def test_it_writes_a_file_continues_and_calls_mcp_tools(tmp_path, model, goose):
    lookups = [Use("find_order", {"id": 7}), Use("find_parcel", {"id": 8})]
    model.script = replies({"Note": [Write("note.txt", "hi"), Say("Noted.")], "Look": [*lookups, Say("Found it.")]})
    servers = {"shop": {"command": "python3", "args": [mcp_server.__file__]}}
    with HttpMcp("find_parcel") as world:
        trial = trial_in(tmp_path, mcp_servers={"world": world.mcp})
        async with goose(mcp_servers=servers) as target, target.converse(trial) as conversation:
            first, second = await conversation.send("Note", []), await conversation.send("Look", [])
    assert (trial.folder / "note.txt").read_text() == "hi"
    assert (first.output, second.output, first.tool_calls[0].name) == ("Noted.", "Found it.", "shell")
    assert [(call.name, json.loads(call.result)[0]) for call in second.tool_calls] == [
        (step.tool, step.args) for step in lookups
    ]
    assert (first.usage.input_tokens, second.usage.input_tokens, second.usage.cost_usd) == (200, 300, None)
    assert second.log.endswith("[says] Found it.")
    assert ("assistant", "Noted.") in model.requests[-1].messages
    assert model.requests[-1].headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(("extensions", "tools"), [(None, ["developer__shell"]), (["todo"], ["todo__write"]), ([], [])])
async def test_it_gets_the_extensions_that_are_named(tmp_path, model, goose, extensions, tools):
    async with goose(extensions=extensions) as target:
        await ask(target, trial_in(tmp_path))
    assert model.requests[0].tools == tools


async def test_a_refused_key_is_an_error_although_it_exits_with_0(tmp_path, model, goose):
    model.script = lambda request: Refuse(401)
    async with goose() as target:
        with pytest.raises(AgentUnreachable, match=r"(?s)Status 401.*Check SCRIPTED_API_KEY"):
            await ask(target, trial_in(tmp_path))
