"""Ollama is told not to shorten a prompt. The replies here are in the shapes that Ollama 0.24 gave."""

import json

import pytest

from housecall.protocol.checks.base import Evidence
from housecall.protocol.checks.judged.criteria import CriteriaCheck
from housecall.protocol.results.trials import Exchange, Usage
from housecall.protocol.suite.models import Model
from housecall.targets.base import NotTheAgentsFault
from tests.runner.targets.test_model import failure_of, send
from tests.support.grading import grade_check
from tests.support.scripted_model import Reply, in_turn, scripted_client


def said(text, reason="stop"):
    message = {"role": "assistant", "content": text}
    return Reply(
        body={"message": message, "done": True, "done_reason": reason, "prompt_eval_count": 9, "eval_count": 4}
    )


@pytest.mark.parametrize("path", ["", "/v1/", "/v1/chat/completions"])
async def test_a_target_is_called_with_its_settings_and_no_leave_to_cut(path):
    async with scripted_client(in_turn(said("Once", "length"))) as (server, client):
        client.supply({"OLLAMA_BASE_URL": server.url + path})
        answer = await send(client, name="ollama/m", temperature=0, max_tokens=4, reasoning_effort="none")
    assert (answer.output, answer.usage) == ("Once", Usage(calls=1, input_tokens=9, output_tokens=4))
    (call,) = server.calls
    assert (call.path, call.body) == (
        "/api/chat",
        {
            "model": "m",
            "messages": [{"role": "user", "content": "Hello"}],
            "options": {"temperature": 0, "num_predict": 4},
            **dict.fromkeys(["stream", "truncate", "shift", "think"], False),
        },
    )


async def test_a_judge_is_sent_its_schema():
    verdict = json.dumps({"criterion_1": {"reason": "It does.", "passed": True}})
    evidence = Evidence([Exchange(input="Hi", output="Hello", seconds=1)])
    async with scripted_client(in_turn(said(verdict))) as (server, client):
        client.supply({"OLLAMA_BASE_URL": server.url})
        check = CriteriaCheck(criteria=["Greets"])
        assert (await grade_check(check, evidence, client=client, judge=Model(name="ollama/m"))).passed
    assert server.calls[0].body["format"]["required"] == ["criterion_1"]


@pytest.mark.parametrize("max_tokens", [None, 100])
@pytest.mark.parametrize(
    "reply", [Reply(status=400, body={"error": "the input length exceeds the context length"}), said("Once", "length")]
)
async def test_what_does_not_fit_the_servers_context_is_unscored(reply, max_tokens):
    async with scripted_client(in_turn(reply)) as (server, client):
        client.supply({"OLLAMA_BASE_URL": server.url})
        failure = await failure_of(client, name="ollama/m", max_tokens=max_tokens)
    assert (type(failure), failure.fatal) == (NotTheAgentsFault, False)
    assert "OLLAMA_CONTEXT_LENGTH" in str(failure)
