"""Runs that are queued for a team: who gets them, and what they say while nobody does."""

import asyncio

from tests.support.server import suite

PYTHON_CHECK = [{"type": "python", "function": "checks:polite"}]
TWO_TARGETS = [{"name": "agent"}, {"name": "staging"}]
EXEC = {"capabilities": {"suite_v1": True, "exec:v1": True}}

# What is queued, a runner that cannot take it, what the run then says, and a runner that can.
ROUTES = [
    ({}, {"capabilities": {"agent_eval_v1": True}}, "the capability suite_v1", {}),
    ({"labels": {"os": "mac"}}, {"labels": {"os": "linux"}}, "the label os=mac", {"labels": {"os": "mac", "a": "b"}}),
    ({"device_id": "box"}, {}, 'the device id "box"', {"device_id": "box"}),
    ({"work": suite(target="cmd:cat")}, {}, "exec:v1", EXEC),
    ({"work": suite(checks=PYTHON_CHECK)}, {}, "exec:v1", EXEC),
    ({"work": suite(target="staging")}, {}, 'the target "staging"', {"targets": TWO_TARGETS}),
    ({}, {"targets": TWO_TARGETS}, "exactly one target", {}),
]


async def test_a_run_goes_only_to_a_runner_that_can_take_it_and_says_what_is_missing(server):
    for number, (queued, unfit, words, fit) in enumerate(ROUTES):
        team = server.as_team(f"team-{number}")
        run_id = await team.queue(**queued)
        assert "No runner is online" in (await team.run(run_id))["waiting"]
        assert await (await team.register(**unfit)).poll() == []
        assert words in (await team.run(run_id))["waiting"]
        assert (await (await team.register(**fit)).take()).id == run_id
        assert (await team.run(run_id))["waiting"] is None


async def test_a_later_attempt_needs_the_same_target_and_revision(server):
    run_id = await server.queue()
    [offer] = await (first := await server.register(targets=[{"name": "shop", "revision": "v1"}])).poll()
    await first.post(f"/runner/evals/{run_id}/release", {"lease_token": offer["data"]["lease_token"]})
    for other in ({"name": "shop", "revision": "v2"}, {"name": "bank", "revision": "v1"}, {"name": "shop"}):
        assert await (await server.register(targets=[other])).poll() == []
    job = await (await server.register(targets=[{"name": "shop", "revision": "v1"}])).take()
    assert (job.attempt, (await server.run(run_id))["target"]) == (2, "shop")


async def test_a_runner_holds_one_run_at_a_time_oldest_first_past_any_that_it_cannot_take(server):
    await server.queue(labels={"gpu": "yes"})
    first, second = await server.queue(), await server.queue()
    runner = await server.register()
    job = await runner.take()
    assert (job.id, (await server.run(second))["waiting"]) == (first, "Waiting for a runner to be free.")
    await job.complete()
    assert (await runner.take()).id == second


async def test_a_run_that_nobody_can_take_expires_and_one_behind_a_busy_runner_does_not(start):
    server = await start(queue_seconds=0.2, lease_seconds=2, poll_seconds=0.02)
    runner = await server.register()
    await runner.connect()
    await server.queue()
    job = await runner.take()
    behind, hopeless = await server.queue(), await server.queue(labels={"gpu": "yes"})
    while (run := await server.run(hopeless, wait=0.1))["status"] == "queued":
        await job.beat()
    assert (run["status"], run["gate"]["conclusive"]) == ("failed", False)
    assert "within 0.2 s" in run["error"]
    assert "the label gpu=yes" in run["error"]
    assert (await server.run(behind))["status"] == "queued"


async def test_an_idempotency_key_queues_once(server):
    body, key = {"suite": suite(), "labels": {"a": "1", "b": "2"}}, {"Idempotency-Key": "build-7"}
    replies = await asyncio.gather(*(server.post("/eval-runs", body, headers=key) for _ in range(6)))
    replies.append(await server.post("/eval-runs", {"labels": {"b": "2", "a": "1"}, "suite": suite()}, headers=key))
    [run] = await server.items("/eval-runs")
    assert {reply["runs"][0]["id"] for reply in replies} == {run["id"]}
    assert "different body" in await server.post("/eval-runs", {"suite": suite(3)}, 422, headers=key)
    assert (await server.as_team("other").post("/eval-runs", body, headers=key))["runs"][0]["id"] != run["id"]


async def test_runs_are_listed_newest_first_and_filtered(start):
    server = await start(public_url="https://evals.example.com/hc/")
    ids = [await server.queue(suite(name=name)) for name in ("a", "100%", "a", "b", "a")]
    cancelled = await server.post(f"/eval-runs/{ids[2]}/cancel")
    assert cancelled["url"] == f"https://evals.example.com/hc/runs/{ids[2]}"

    async def listed(**params):
        return [run["id"] for run in await server.items("/eval-runs", limit=2, **params)]

    assert await listed() == ids[::-1]
    assert await listed(suite="a", status="queued") == [ids[4], ids[0]]
    assert await listed(suite="100%") == [ids[1]]
    assert await listed(session_id=cancelled["session_id"]) == [ids[2]]
    assert await listed(id_prefix=ids[3][:8]) == [ids[3]]
    assert await listed(id_prefix="%") == await listed(id_prefix="_") == []
