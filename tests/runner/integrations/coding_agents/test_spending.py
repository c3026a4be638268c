import pytest

from tests.runner.integrations.coding_agents.support import SETTINGS, coding_agent, replaying, trial_in


def claude_result(tokens, cost):
    counts = {"a": {"inputTokens": tokens, "outputTokens": 0}}
    return {"type": "result", "subtype": "success", "result": "", "modelUsage": counts, "total_cost_usd": cost}


def codex_total(tokens):
    return {"type": "turn.completed", "usage": {"input_tokens": tokens}}


def opencode_step(tokens, cost):
    return {"type": "step_finish", "part": {"tokens": {"input": tokens}, "cost": cost}}


CLAUDE = [[claude_result(1000, 0.5)], [claude_result(3000, 2.0)]]


@pytest.mark.parametrize(
    ("agent", "model", "price", "turns", "costs"),
    [
        ("claude-code", "anthropic/claude-haiku-4-5", None, CLAUDE, [0.5, 1.5]),
        ("claude-code", None, None, CLAUDE, [0.5, 1.5]),
        ("claude-code", "anthropic/unheard-of", None, CLAUDE, [None, None]),
        ("claude-code", "scripted/m", None, CLAUDE, [None, None]),
        ("claude-code", "anthropic/claude-haiku-4-5", {"input": 10, "output": 0}, CLAUDE, [0.01, 0.02]),
        ("codex", "openai/gpt-4o", None, [[codex_total(1000)], [codex_total(3000)]], [0.0025, 0.005]),
        ("codex", "openai/gpt-4o", None, [[codex_total(3000)], [codex_total(1000)]], [0.0075, 0.0025]),
        ("opencode", "scripted/m", None, [[opencode_step(1000, 0)]], [None]),
        ("opencode", "scripted/m", {"input": 0, "output": 0}, [[opencode_step(1000, 0)]], [0]),
        ("opencode", "openai/gpt-4o", None, [[opencode_step(1000, 0), opencode_step(1000, 0.5)]], [0.5025]),
    ],
)
async def test_each_turn_has_its_own_cost_and_an_unknown_one_is_null(tmp_path, agent, model, price, turns, costs):
    spec = {"agent": agent, "model": model, "price": price, "bin": replaying(tmp_path, *turns)}
    async with coding_agent(tmp_path, SETTINGS, **spec) as target, target.converse(trial_in(tmp_path)) as conversation:
        assert [(await conversation.send("hi", [])).usage.cost_usd for _ in turns] == costs
