"""The real opencode, pi, codex and Claude Code, against a scripted model on loopback."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from housecall.integrations.coding_agents.target import ADAPTERS
from housecall.protocol.suite.cases import Message
from housecall.system.providers.endpoints import BUILT_IN
from housecall.targets.base import AgentError, AgentUnreachable, NotTheAgentsFault
from tests.runner.integrations.coding_agents import mcp_server
from tests.runner.integrations.coding_agents.streaming_model import (
    KEY,
    MODELS,
    Hang,
    Refuse,
    Say,
    Shell,
    Use,
    Write,
    replies,
)
from tests.runner.integrations.coding_agents.support import (
    REAL,
    DeadEnd,
    HttpMcp,
    coding_agent,
    installed_path,
    trial_in,
)
from tests.runner.integrations.coding_agents.wire_formats import GEMINI_MODEL
from tests.runner.system.processes.support import ask, write

pytestmark = [pytest.mark.outside, pytest.mark.timeout(400)]

AWKWARD = "!echo $HOME $(id) {env:HOME} {file:/etc/hostname} 'a' \"b\""
FIRST = f"Make a note. {AWKWARD} é\nA second line"
LOGIN = "dummy-login-0123456789abcdef"
LOGINS = {
    "opencode": {"anthropic": {"type": "api", "key": LOGIN}},
    "pi": {"anthropic": {"type": "api_key", "key": LOGIN}},
    "codex": {"OPENAI_API_KEY": LOGIN},
    "claude-code": {"claudeAiOauth": {"accessToken": LOGIN, "expiresAt": 2**42, "scopes": ["user:inference"]}},
}


@pytest.fixture
def real(tmp_path, model):
    """Opens a real program, which may ask nothing of any host but loopback."""

    def real(agent, settings=None, **spec):
        env = {"PATH": path, "OTHER_API_KEY": "not-for-the-agent"} | proxy.env
        return coding_agent(tmp_path, settings or model.env, env, **{"agent": agent, "model": MODELS[agent]} | spec)

    path = installed_path()
    with DeadEnd() as proxy:
        yield real
    assert proxy.asked == []


def key_sent(request):
    return request.headers.get("x-api-key") or request.headers["Authorization"].removeprefix("Bearer ")


def said_to(request):
    return "\n".join(text for _, text in request.messages)


@pytest.mark.parametrize("agent", REAL)
async def test_it_writes_a_file_continues_and_calls_mcp_tools_in_the_sandbox(tmp_path, model, sandbox, real, agent):
    skill = "---\nname: tidy\ndescription: Sorts the sock drawer\n---\nFold them.\n"
    write(tmp_path / "suite", {"held_out.txt": "the answers", "tidy/SKILL.md": skill, "tidy/evals/evals.json": "[]"})
    shutil.copy(mcp_server.__file__, tmp_path / "suite/server.py")
    look = f"cat note.txt {tmp_path}/suite/held_out.txt; find ~ -path '*/tidy/*' | sed 's|.*/||'"
    look += '; echo "[$OTHER_API_KEY]"'  # quoted, since an agent may take zsh where that is installed
    lookups = [Use("find_order", {"id": 7}), Use("find_parcel", {"id": 8}), Use("find_page", {"id": 9})]
    model.script = replies(
        {
            "Make a note": [Write("note.txt", "héllo\n"), Say("Noted.")],
            "Look it up": [*lookups, Shell(look), Say("Found.")],
        }
    )
    steps = []
    with HttpMcp("find_parcel") as world, HttpMcp("find_page") as wiki:
        servers = {
            "my-shop": {"command": "python3", "args": ["server.py", AWKWARD], "env": {"TOKEN": "${SHOP_TOKEN}"}},
            "wiki": {"url": wiki.mcp, "headers": {"X-Token": AWKWARD}},
        }
        keys = {"mcp_servers": {"world": world.mcp}, "skill": tmp_path / "suite/tidy", "on_step": steps.append}
        trial = trial_in(tmp_path, sandbox=sandbox, **keys)
        settings = model.env | {"SHOP_TOKEN": "shop-token"}
        async with real(agent, settings, mcp_servers=servers) as target, target.converse(trial) as conversation:
            first = await conversation.send(FIRST, [])
            history = [Message(role="user", content=FIRST), Message(role="assistant", content="Noted.")]
            second = await conversation.send("Look it up", history)

    assert {file.name: file.read_text() for file in trial.folder.iterdir()} == {"note.txt": "héllo\n"}
    assert (first.output, second.output) == ("Noted.", "Found.")
    assert len(first.tool_calls) == 1 and "note.txt" in json.dumps(first.tool_calls[0].args)
    *found, shell = second.tool_calls
    assert [(call.name, call.args) for call in found] == [(step.tool, step.args) for step in lookups]
    assert [json.loads(call.result) for call in found] == [
        [{"id": 7}, AWKWARD, "shop-token"],
        [{"id": 8}, None],
        [{"id": 9}, AWKWARD],
    ]
    lines = shell.result.splitlines()
    assert {"héllo", "SKILL.md", "[]"} <= set(lines) and "evals.json" not in lines
    assert "No such file" in shell.result and "the answers" not in shell.result
    assert steps == [call.name for call in first.tool_calls + second.tool_calls]
    assert "find_parcel" in second.log and "Found." in second.log and "Noted." not in second.log

    for answer, requests in ((first, 2), (second, 5)):
        counted = answer.usage.input_tokens, answer.usage.cached_tokens, answer.usage.output_tokens
        assert (counted, answer.usage.cost_usd) == ((100 * requests, 30 * requests, 20 * requests), None)
    assert len(model.requests) == 7 and {key_sent(request) for request in model.requests} == {KEY}
    last = model.requests[-1]
    assert said_to(last).count(FIRST) == 1 and ("assistant", "Noted.") in last.messages
    listed = "- tidy:" if agent == "codex" else "Sorts the sock drawer"  # codex gives this model only the names
    assert listed in json.dumps(model.requests[0].body)
    assert len(json.dumps(model.requests[0].body)) / 4 == pytest.approx(ADAPTERS[agent].prompt_tokens, rel=0.4)
    assert [tool for tool in last.tools if tool.lower().startswith("web")] == []
    assert list((tmp_path / "user").iterdir()) == []


@pytest.mark.parametrize("agent", REAL)
async def test_a_refused_key_is_an_error_that_names_its_variable(tmp_path, model, sandbox, real, agent):
    model.script = lambda request: Refuse(401, "That is not a key of ours")
    async with real(agent) as target:
        with pytest.raises(AgentUnreachable, match="That is not a key of ours") as raised:
            await ask(target, trial_in(tmp_path, sandbox=sandbox))
    assert str(raised.value).endswith(f"Check {MODELS[agent].split('/')[0].upper()}_API_KEY.")
    assert raised.value.usage is None and "That is not a key of ours" in raised.value.log


@pytest.mark.parametrize("agent", REAL)
async def test_unconfined_it_takes_a_copy_of_the_login_and_nothing_else_of_the_users(tmp_path, model, real, agent):
    user, name = tmp_path / "user", "openai/gpt-4o" if agent == "codex" else "anthropic/claude-haiku-4-5"
    skill = "---\nname: mine\ndescription: The user's own words\n---\n"
    files = {ADAPTERS[agent].login: json.dumps(LOGINS[agent]), ".opencode/notes.txt": ""}
    files |= dict.fromkeys(["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"], "The user's own words")
    files |= dict.fromkeys([".claude/skills/mine/SKILL.md", ".agents/skills/mine/SKILL.md"], skill)
    write(user, files)
    trial = trial_in(user)  # as when Housecall's home is in the user's
    write(trial.folder, dict.fromkeys(["AGENTS.md", "CLAUDE.md"], "The workspace's words"))
    settings = {"ANTHROPIC_BASE_URL": model.url, "OPENAI_BASE_URL": f"{model.url}/v1"}
    async with real(agent, settings, model=name, use_login=True, tools="web") as target:
        assert target.secrets() == [LOGIN]
        answer = await ask(target, trial, "/compact is what I typed")
    (request,) = model.requests
    assert (answer.output, key_sent(request)) == ("Done.", LOGIN)
    assert answer.usage.cost_usd == pytest.approx(0.0004125 if agent == "codex" else 0.000173)
    assert any(tool.lower().startswith("web") for tool in request.tools) == (agent != "pi")
    assert "/compact is what I typed" in said_to(request) and "The workspace's words" in said_to(request)
    assert "The user's own words" not in json.dumps(request.body)
    left = [file for file in user.rglob("*") if file.is_file() and not file.is_relative_to(trial.folder)]
    assert {str(file.relative_to(user)): file.read_text() for file in left} == files


@pytest.mark.parametrize(
    ("agent", "name", "path"),
    [
        ("opencode", "openai/gpt-4o", "/v1/responses"),
        ("pi", "openai/gpt-4o", "/v1/responses"),
        ("pi", "anthropic/claude-not-yet-listed", "/v1/messages"),
        ("pi", "scripted/org/coder:high", "/v1/chat/completions"),
        ("claude-code", "scripted/org/coder:30b", "/v1/messages"),
    ],
)
async def test_each_provider_gets_its_format_key_and_model(tmp_path, model, real, monkeypatch, agent, name, path):
    monkeypatch.setitem(BUILT_IN, "openai", replace(BUILT_IN["openai"], base_url=f"{model.url}/v1"))
    async with real(agent, model.env | {"OPENAI_API_KEY": KEY}, model=name) as target:
        assert (await ask(target, trial_in(tmp_path))).output == "Done."
    (request,) = model.requests
    assert (request.path, key_sent(request), request.body["model"]) == (path, KEY, name.partition("/")[2])


@pytest.mark.parametrize("agent", ["pi", "opencode"])
async def test_gemini_is_reached_in_googles_format_and_gets_its_signatures_back(tmp_path, model, real, agent):
    model.script = replies({"Make a note": [Write("note.txt", "hi"), Say("Noted.")]})
    settings, trial = {"GEMINI_BASE_URL": f"{model.url}/v1beta/openai/", "GEMINI_API_KEY": KEY}, trial_in(tmp_path)
    async with real(agent, settings, model=f"gemini/{GEMINI_MODEL}") as target:
        answer = await ask(target, trial, "Make a note")
    assert (answer.output, (trial.folder / "note.txt").read_text(), answer.usage.input_tokens) == ("Noted.", "hi", 200)
    assert [request.headers["x-goog-api-key"] for request in model.requests] == [KEY, KEY]


@pytest.mark.parametrize(
    ("agent", "name"),
    [("pi", "mistral/mistral-large-latest"), ("opencode", "mistral/mistral-large-latest"), ("pi", "cohere/m")],
)
async def test_a_strict_provider_is_sent_no_field_that_is_openais_own(tmp_path, model, real, monkeypatch, agent, name):
    provider = BUILT_IN[name.partition("/")[0]]
    monkeypatch.setitem(BUILT_IN, provider.name, replace(provider, base_url=f"{model.url}/v1"))
    async with real(agent, {provider.key_variable: KEY}, model=name) as target:
        assert (await ask(target, trial_in(tmp_path))).output == "Done."
    (request,) = model.requests
    assert (key_sent(request), request.body.keys() & {"store", "max_completion_tokens"}) == (KEY, set())


@pytest.mark.parametrize("agent", ["pi", "opencode", "claude-code"])
async def test_anthropic_is_told_the_keys_workspace(tmp_path, model, real, agent):
    async with real(agent, model.env | {"ANTHROPIC_WORKSPACE_ID": "wrkspc_01"}, model="anthropic/scripted") as target:
        await ask(target, trial_in(tmp_path))
    assert [request.headers.get("anthropic-workspace-id") for request in model.requests] == ["wrkspc_01"]


@pytest.mark.parametrize("agent", REAL)
async def test_a_rate_limit_does_not_count_against_it(tmp_path, model, real, agent):
    """opencode tries for over a minute without an event, so its time runs out first."""
    model.script = lambda request: Refuse(429)
    async with real(agent) as target:
        with pytest.raises(NotTheAgentsFault, match=r"429|Refused by the script") as raised:
            await ask(target, trial_in(tmp_path, timeout=60 if agent == "opencode" else 150))
    assert not raised.value.fatal


@pytest.mark.parametrize("agent", REAL)
@pytest.mark.parametrize(("command", "kind"), [("true", NotTheAgentsFault), ("sleep 600", AgentError)])
async def test_a_model_that_hangs_does_not_count_against_it_and_its_own_command_does(
    tmp_path, model, real, agent, command, kind
):
    model.script = replies({"Work": [Shell(command), Hang()]})
    async with real(agent) as target:
        with pytest.raises(kind, match="time"):
            await ask(target, trial_in(tmp_path, timeout=45), "Work")


@pytest.mark.parametrize("agent", REAL)
async def test_its_version_is_the_one_that_was_installed(real, agent):
    pinned = dict(zip(REAL, Path(__file__).with_name("programs.txt").read_text().split(), strict=True))
    async with real(agent) as target:
        assert (await target.identity()).version == pinned[agent].rpartition("@")[2]
