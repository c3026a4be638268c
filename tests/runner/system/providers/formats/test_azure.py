"""Azure OpenAI, against a scripted server."""

import pytest

from housecall.errors import UsageError
from housecall.protocol.checks.base import Evidence, Ungraded
from housecall.protocol.checks.judged.criteria import CriteriaCheck
from housecall.protocol.results.trials import Exchange
from housecall.protocol.suite.models import Model
from housecall.system.net.client import Http
from housecall.system.providers.client import ModelClient
from tests.support.grading import grade_check
from tests.support.scripted_model import KEY, Reply, ScriptedModel, in_turn

JUDGE = Model(name="azure/my-deployment", max_tokens=500)
SPEC, EVIDENCE = CriteriaCheck(criteria=["Is polite"]), Evidence([Exchange(input="Hi", output="Hello", seconds=1)])


async def grade_twice(script=None, path=""):
    with ScriptedModel(script) as server:
        async with Http({}) as http:
            client = ModelClient(http, {"AZURE_OPENAI_ENDPOINT": server.url + path, "AZURE_OPENAI_API_KEY": KEY})
            return [await grade_check(SPEC, EVIDENCE, client=client, judge=JUDGE) for _ in range(2)], server.calls


@pytest.mark.parametrize(
    "path", ["", "/", "/openai", "/openai/v1/", "/openai/deployments/other/chat/completions?api-version=2024-10-21"]
)
async def test_any_address_of_the_resource_leads_to_its_v1_api(path):
    (result, _), (call, _) = await grade_twice(path=path)
    assert result.passed
    assert (call.path, call.headers["api-key"]) == ("/openai/v1/chat/completions", KEY)
    assert (call.body["model"], call.body["max_completion_tokens"]) == ("my-deployment", 500)


async def test_both_missing_variables_are_named():
    async with Http({}) as http:
        with pytest.raises(UsageError, match=r"Export AZURE_OPENAI_ENDPOINT\.\n.*Export AZURE_OPENAI_API_KEY, or"):
            ModelClient(http, {}).require([JUDGE])


@pytest.mark.parametrize(
    "filtered",
    [
        Reply(status=400, body={"error": {"code": "content_filter", "message": "No", "param": "prompt"}}),
        Reply(status=400, body={"error": {"message": "No", "innererror": {"code": "ResponsibleAIPolicyViolation"}}}),
        Reply(body={"choices": [{"finish_reason": "content_filter"}]}),
        Reply(stop="content_filter"),
    ],
)
async def test_a_filtered_judge_call_is_ungraded_says_so_and_costs_only_that_check(filtered):
    (first, second), calls = await grade_twice(in_turn(filtered, None))
    assert isinstance(first, Ungraded)
    assert "content filter" in first.reason
    assert (first.fatal, second.passed, len(calls)) == (False, True, 2)
