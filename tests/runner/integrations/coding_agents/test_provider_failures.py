"""What a provider does wrong under a coding agent is never the agent's error."""

import pytest

from housecall.targets.base import AgentError, AgentTimeout, NotTheAgentsFault, ProviderUnreachable, TargetFailure
from tests.runner.integrations.coding_agents.support import SETTINGS, SYSTEM_PATH, replaying, stand_in
from tests.runner.integrations.coding_agents.test_misbehaviour import pi_message, run

WORKED = pi_message("toolUse", input=5, output=1)
IN_A_TOOL = "emit(type='item.started', item=dict(id='a', type='command_execution', command='sleep 600'))"


async def failure(*args, **keys):
    with pytest.raises(TargetFailure) as raised:
        await run(*args, **keys)
    return raised.value


def reporting(folder, *before, report):
    return replaying(folder, [*before, pi_message("error", report), {"type": "agent_end"}])


@pytest.mark.parametrize(
    ("report", "fatal"),
    [
        # As the real programs worded a scripted 429, 500 and dropped stream.
        ("exceeded retry limit, last status: 429 Too Many Requests", False),
        ("We\u2019re currently experiencing high demand, which may cause temporary errors.", False),
        ("stream disconnected before completion: Transport error: network error", False),
        ("429: API Error: Request rejected (429)", False),
        ("API Error: Connection to the API was lost (ECONNRESET).", False),
        ('500: {"type":"x","message":"Scripted words"}', False),
        ("terminated: other side closed (UND_ERR_SOCKET)", False),
        ("Connection reset by server", False),
        # What providers say.
        ("529: Overloaded", False),
        ("429: Too many tokens for this API key, please wait", False),
        ("413: Request too large on tokens per minute (TPM). See /docs/rate-limits", False),
        ('400: Unknown name "store"', False),
        ("401: This key was revoked", False),
        ("Connection error.", False),
        ('429: {"code": "insufficient_quota"}', True),
        ("400: Your credit balance is too low", True),
        ("400: anthropic-workspace-id is required when authenticating with an identity-linked API key", True),
    ],
)
async def test_a_providers_failure_is_unscored_and_keeps_its_tokens_and_log(tmp_path, report, fatal):
    raised = await failure(tmp_path, reporting(tmp_path, WORKED, report=report), "pi")
    assert (type(raised), raised.fatal, raised.usage.input_tokens) == (NotTheAgentsFault, fatal, 5)
    assert report in str(raised) and report in raised.log


@pytest.mark.parametrize("report", ["401 no such key", "404 no such model", "Connection error."])
async def test_a_model_that_never_answered_can_stop_the_run(tmp_path, report):
    assert type(await failure(tmp_path, reporting(tmp_path, report=report), "pi")) is ProviderUnreachable


@pytest.mark.parametrize(
    "report", ["Stopped after 500 steps", "TypeError: x is undefined", "400: Your input was flagged", "error_max_turns"]
)
async def test_its_own_failure_is_still_an_error(tmp_path, report):
    assert type(await failure(tmp_path, reporting(tmp_path, WORKED, report=report), "pi")) is AgentError


@pytest.mark.parametrize(("model", "kind"), [("anthropic/m", AgentError), ("scripted/m", NotTheAgentsFault)])
async def test_an_overlong_prompt_is_its_error_only_where_it_knows_the_models_context(tmp_path, model, kind):
    program = reporting(tmp_path, WORKED, report="400: prompt is too long")
    assert type(await failure(tmp_path, program, "pi", model)) is kind


@pytest.mark.parametrize(
    ("agent", "source", "kind"),
    [
        ("codex", "emit(type='error', message='Reconnecting: connection refused')", ProviderUnreachable),
        ("codex", f"emit(type='error', message='Model metadata for `m` not found.'); {IN_A_TOOL}", AgentTimeout),
        ("codex", "while True: emit(type='turn.started'); time.sleep(0.1)", AgentTimeout),
        ("codex", "emit(type='turn.started')", NotTheAgentsFault),
        ("codex", "time.sleep(1.8); emit(type='turn.started')", NotTheAgentsFault),
        ("claude-code", "emit(type='system', subtype='api_retry', error_status=529, error='x')", NotTheAgentsFault),
    ],
)
async def test_a_timeout_is_the_agents_only_if_no_request_failed_or_hung(tmp_path, agent, source, kind):
    raised = await failure(tmp_path, stand_in(tmp_path, f"{source}\ntime.sleep(600)"), agent, timeout=3)
    assert type(raised) is kind


def test_a_run_scores_only_the_trials_that_reached_the_model(cli):
    source = """
        if "--version" in sys.argv:
            sys.exit(print("codex-cli 1.2.3"))
        if (said := sys.stdin.read()) != "Go":
            sys.exit(emit(type="turn.failed", error=dict(message=said)))
        emit(type="item.completed", item=dict(type="agent_message", text="Done"))
        emit(type="turn.completed", usage=dict(input_tokens=10, output_tokens=0))
    """
    target = {"type": "agent", "agent": "codex", "model": "scripted/m", "bin": stand_in(cli.root, source)}
    inputs = {"down": "Connection refused", "fine": "Go", "limited": "last status: 429"}
    cases = [{"id": name, "input": text, "expected": "Done"} for name, text in inputs.items()]
    suite = cli.suite(target=target, cases=cases, concurrency=1, sandbox="off")
    ran = cli("run", suite, "--json", code=3, env=SETTINGS | {"PATH": SYSTEM_PATH})
    assert [ran.results[name]["outcome"] for name in inputs] == ["unscored", "pass", "unscored"]
