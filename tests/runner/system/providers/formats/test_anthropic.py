"""Anthropic's keys that need a workspace, and its API version that takes no temperature."""

import pytest

from housecall.errors import UsageError
from housecall.protocol.suite.models import Model
from tests.runner.protocol.checks.judged.test_criteria import grade
from tests.runner.targets.test_model import failure_of, send
from tests.support.scripted_model import Reply, in_turn, scripted_client

REQUIRED = (
    "anthropic-workspace-id is required when authenticating with an identity-linked API key; "
    "send the id of the workspace this request acts in."
)


def linked_key(call):
    return None if call.headers.get("anthropic-workspace-id") == "wrkspc_01" else Reply(REQUIRED, status=400)


def test_a_linked_key_stops_the_run_at_once_and_works_with_its_workspace_from_the_env_file(cli, scripted):
    scripted.script = linked_key
    cases = [{"input": f"Hi {number}", "expected": f"You said: Hi {number}"} for number in range(5)]
    suite = cli.suite(target="model:claude-x", cases=cases, concurrency=1)
    stopped = cli("run", suite, "--json", code=3).run
    assert (len(scripted.calls), stopped["summary"]["errors"]) == (1, 0)
    assert "Set ANTHROPIC_WORKSPACE_ID" in stopped["error"]
    cli.write(".env", "ANTHROPIC_WORKSPACE_ID=wrkspc_01\n")
    assert cli("run", suite, "--json").run["summary"]["passed"] == 5


@pytest.mark.parametrize(
    "refusal",
    [
        Reply("anthropic-workspace-id header must be a valid workspace ID.", status=400),
        Reply("Workspace `wrkspc_02` not found.", status=404),
    ],
)
async def test_a_wrong_workspace_is_fatal_too(refusal):
    async with scripted_client(in_turn(refusal), ANTHROPIC_WORKSPACE_ID="wrkspc_02") as (_, client):
        failure = await failure_of(client, name="claude-x")
    assert failure.fatal and "ANTHROPIC_WORKSPACE_ID" in str(failure)


@pytest.mark.parametrize(("name", "workspace"), [("claude-x", " "), ("gpt-4o", "wrkspc_01")])
async def test_no_empty_workspace_is_sent_and_none_to_another_provider(name, workspace):
    async with scripted_client(ANTHROPIC_WORKSPACE_ID=workspace) as (server, client):
        await send(client, name=name)
    assert "anthropic-workspace-id" not in server.calls[0].headers


async def test_a_workspace_that_no_header_can_carry_is_reported_first():
    async with scripted_client(ANTHROPIC_WORKSPACE_ID="wrkspc_01\nx: y") as (_, client):
        with pytest.raises(UsageError, match="ANTHROPIC_WORKSPACE_ID is not a workspace's ID"):
            client.require([Model(name="claude-x")])


async def test_a_judge_with_temperature_0_gives_a_verdict():
    def by_version(call):
        refused = "temperature" in call.body and call.headers["anthropic-version"] != "2023-06-01"
        return Reply("temperature: Extra inputs are not permitted", status=400) if refused else None

    result, (call,) = await grade(by_version, name="claude-haiku-4-5", temperature=0)
    assert (result.passed, call.body["temperature"]) == (True, 0)
