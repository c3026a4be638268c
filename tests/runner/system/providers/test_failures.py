"""Calls that fail: each says why, and one that would always fail is not made again."""

import pytest

from housecall.protocol.suite.cases import Message
from housecall.protocol.suite.models import Model
from housecall.system.providers.chat import Chat
from housecall.system.providers.client import MAX_BODY_BYTES
from housecall.system.providers.failures import Cause, ModelFailure
from tests.support.scripted_model import KEY, Reply, in_turn, refusing_url, scripted_client

CHAT = Chat([Message(role="user", content="Hello")], schema={"type": "object", "properties": {}})
GPT = Model(name="gpt-4o", temperature=0)


def error(status, message="No", **fields):
    return Reply(status=status, body={"error": {"message": message, **fields}})


async def failure_of(client, model=GPT):
    with pytest.raises(ModelFailure) as caught:
        await client.complete(model, CHAT)
    return caught.value


@pytest.mark.parametrize(
    ("reply", "cause", "words"),
    [
        (error(401), Cause.KEY, "OPENAI_API_KEY"),
        (error(403), Cause.KEY, "OPENAI_API_KEY"),
        (Reply(status=400, body=[{"error": {"message": "API key not valid."}}]), Cause.KEY, "OPENAI_API_KEY"),
        (error(402), Cause.QUOTA, "Add credit"),
        (error(429, type="insufficient_quota"), Cause.QUOTA, "Add credit"),
        (error(429, code="project_spend_limit_exceeded"), Cause.QUOTA, "Add credit"),
        (error(429, details={"error_code": "org_spend_limit_reached"}), Cause.QUOTA, "Add credit"),
        (error(429, details=[{"quotaId": "GenerateRequestsPerDayPerProject"}]), Cause.QUOTA, "resets"),
        (error(400, "Your credit balance is too low"), Cause.QUOTA, "credit balance"),
        (Reply(status=429, headers={"Retry-After": "86400"}), Cause.QUOTA, "wait 24 hours"),
        (error(404), Cause.NO_SUCH_MODEL, '"gpt-4o"'),
        (error(400, "Model Not Exist"), Cause.NO_SUCH_MODEL, '"gpt-4o"'),
        (Reply(status=307, headers={"Location": "/v1/chat/completions"}), Cause.NO_SUCH_MODEL, "OPENAI_BASE_URL"),
        (error(400, "Only 1 is supported", param="temperature"), Cause.SETTING, "setting temperature"),
    ],
)
async def test_a_failure_that_would_repeat_is_fatal_and_the_call_is_not_made_again(reply, cause, words):
    async with scripted_client(in_turn(reply)) as (server, client):
        first, second = await failure_of(client), await failure_of(client)
    assert (first.cause, first.fatal, len(server.calls)) == (cause, True, 1)
    assert words in str(first)
    assert (second.cause, str(second)) == (cause, str(first))


ECHOED_INPUT = {"detail": [{"loc": ["body", "messages"], "msg": "bad", "input": "temperature insufficient_quota"}]}


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(400, code="context_length_exceeded"), Cause.PROMPT_TOO_LONG),
        (error(400, type="exceed_context_size_error"), Cause.PROMPT_TOO_LONG),
        (error(400, "prompt is too long: 9 tokens > 8 maximum"), Cause.PROMPT_TOO_LONG),
        (Reply(status=413, body=b"<html>"), Cause.REJECTED),  # a proxy's limit says nothing about the model
        (error(403, "Your input was flagged"), Cause.FILTERED),
        (error(400), Cause.REJECTED),
        (Reply(status=422, body=ECHOED_INPUT), Cause.REJECTED),
        (Reply(body=b" " * (MAX_BODY_BYTES + 1)), Cause.REPLY_TOO_LARGE),
    ],
)
async def test_a_failure_of_one_request_costs_only_that_request(reply, cause):
    async with scripted_client(in_turn(reply, "Hi")) as (server, client):
        failure = await failure_of(client)
        assert (await client.complete(GPT, CHAT)).text == "Hi"
    assert (failure.cause, failure.fatal, len(server.calls)) == (cause, False, 2)


async def test_giving_up_on_one_model_leaves_the_others():
    async with scripted_client(in_turn(error(404), "Hi")) as (_, client):
        await failure_of(client)
        assert (await client.complete(Model(name="gpt-5"), CHAT)).text == "Hi"


async def test_a_refused_token_limit_is_not_slipped_past_under_its_other_name():
    async with scripted_client(in_turn(error(400, "max_tokens above 4096 is not supported"), "Hi")) as (_, client):
        assert (await failure_of(client, Model(name="scripted/m", max_tokens=9999))).cause is Cause.SETTING


@pytest.mark.parametrize("refusal", [error(403), error(400, "No temperature for this input")])
async def test_one_refusal_does_not_condemn_a_key_or_setting_that_has_worked(refusal):
    async with scripted_client(in_turn("Hi", refusal)) as (_, client):
        await client.complete(GPT, CHAT)
        assert not (await failure_of(client)).fatal


async def test_a_key_that_the_server_echoes_is_not_shown():
    async with scripted_client(in_turn(error(401, f"Incorrect key {KEY}"))) as (_, client):
        assert "Incorrect key [key]" in str(await failure_of(client))


async def test_a_timeout_is_not_retried():
    async with scripted_client(in_turn(Reply(delay=60))) as (server, client):
        failure = await failure_of(client, Model(name="gpt-4o", timeout=1))
    assert (failure.cause, len(server.calls)) == (Cause.TIMEOUT, 1)


async def test_a_provider_that_was_never_reached_is_named_without_the_rest_of_its_url():
    with refusing_url() as url:
        async with scripted_client(OPENAI_BASE_URL=f"{url}/v1?token=hunter2") as (_, client):
            failure = await failure_of(client, Model(name="gpt-4o", retries=1))
    assert (failure.cause, failure.fatal) == (Cause.UNREACHABLE, True)
    assert f"{url.removeprefix('http://')}: the connection was refused" in str(failure)
    assert "hunter2" not in str(failure)
