"""A saved key is encrypted, and leaves only in a lease on a run that names its provider."""

import json
import stat

import pytest

from tests.support.server import suite

KEY = "sk-saved-7f3a9c1e5b"


async def save(server, provider="openai", key=KEY, expect=200):
    return await server.call("PUT", f"/model-keys/{provider}", expect, json={"key": key})


async def frame(server, **fields):
    return (await server.leased(suite(**fields))).frame


async def test_no_answer_row_or_audit_entry_holds_a_key(server, home):
    saved = await save(server, key=f" {KEY}\n")
    assert (saved["provider"], saved["variable"], saved["saved_by"]) == ("openai", "OPENAI_API_KEY", "key local")
    job = await server.leased(suite(judge="gpt-4o"))
    assert job.frame["env"] == {"OPENAI_API_KEY": KEY}
    assert await server.with_key("viewer").get("/model-keys") == {"keys": [saved]}
    audit = await server.items("/audit-log")
    assert "model_key.save" in [entry["action"] for entry in audit]
    stored = [server.sql(f"SELECT * FROM {table}") for table in ("model_keys", "specs", "runs", "events")]
    seen = json.dumps([saved, audit, await server.run(job.id), await job.send("report")]) + str(stored)
    assert KEY[:8] not in seen and KEY[-6:] not in seen
    assert stat.S_IMODE((home / "secret-key").stat().st_mode) == 0o600


async def test_a_lease_brings_only_the_keys_of_its_own_team_and_providers(server):
    for provider in ("openai", "Anthropic", "azure", "my-gateway"):
        await save(server, provider, f"key-of-{provider}")
    assert (await frame(server))["env"] == {}
    checks = [{"type": "correct", "judge": "azure/prod"}]
    both = await frame(server, judge="claude-x", checks=checks)
    assert both["env"] == {"ANTHROPIC_API_KEY": "key-of-Anthropic", "AZURE_OPENAI_API_KEY": "key-of-azure"}
    local = await frame(server, target={"type": "withheld", "label": "a model", "providers": ["my-gateway"]})
    assert local["env"] == {"MY_GATEWAY_API_KEY": "key-of-my-gateway"}
    assert (await frame(server.as_team("other"), judge="gpt-4o"))["env"] == {}


async def test_the_next_lease_sees_a_key_replaced_or_removed(server):
    await save(server)
    await save(server, key="sk-second")
    assert (await frame(server, judge="gpt-4o"))["env"] == {"OPENAI_API_KEY": "sk-second"}
    assert [await server.call("DELETE", "/model-keys/openai") for _ in "12"] == [{"removed": True}, {"removed": False}]
    assert (await frame(server, judge="gpt-4o"))["env"] == {}


@pytest.mark.parametrize(
    ("provider", "key"),
    [
        ("openai", " "),
        ("openai", f"{KEY}\nx"),
        ("openai", f"{KEY}é"),
        ("openai", KEY * 300),
        ("openai", [KEY]),
        ("housecall", KEY),
        (KEY * 2, KEY),
    ],
    ids=["empty", "two lines", "not ascii", "too long", "not text", "our own variable", "key as provider"],
)
async def test_a_bad_key_is_refused_without_being_repeated(server, provider, key):
    assert KEY not in await save(server, provider, key, 422)
    assert await server.get("/model-keys") == {"keys": []}


async def test_a_key_saved_under_another_secret_gives_a_reason_and_is_not_lost(start, home):
    first, second = await start(secret_key="the first secret"), await start(secret_key="the second secret")
    await save(first)
    assert "cannot be decrypted" in (await second.get("/model-keys"))["keys"][0]["problem"]
    leased = await frame(second, judge="gpt-4o")
    assert leased["env"] == {} and "HOUSECALL_SECRET_KEY" in leased["env_problems"]["OPENAI_API_KEY"]
    assert (await frame(first, judge="gpt-4o"))["env"] == {"OPENAI_API_KEY": KEY}
    assert not (home / "secret-key").exists()


async def test_a_sealed_key_that_is_moved_to_another_provider_does_not_open(server):
    await save(server)
    server.sql("UPDATE model_keys SET provider = 'groq'")
    assert (await frame(server, judge="groq/x"))["env"] == {}
