"""A runner that declares only agent_eval_v1, and sends only progress, watchers, artifacts and complete."""

import json
import re

from tests.runner.integrations.assert_ai.files import TAXONOMY, held, jsonl, said, scored
from tests.support.server import Runner, device, eventually

WORKBENCH = "/workbench/coding-agent/local-runner/evals"
AGENT = "http://localhost:8000/chat"


async def claim(server, capabilities=("agent_eval_v1",), **settings):
    behavior = await server.post("/eval-behaviors", {"title": "No promises", "description": "It promises nothing."})
    order = {"behavior_ids": [behavior["id"]], "settings": {"prompts": 1, "scenarios": 0} | settings}
    token = (await server.post("/eval-sessions", order))["token"]
    body = device(token=token, capabilities=dict.fromkeys(capabilities, True), discovery={"url": AGENT})
    return Runner(server, await server.post("/eval-sessions/claim", body))


async def take(runner):
    job = await runner.take()
    job.path = f"{WORKBENCH}/{job.id}"
    return job


async def upload(job, inference, scores, **others):
    files = {"inference_set.jsonl": jsonl(*inference), "scores.jsonl": jsonl(*scores)}
    for name, content in (files | {name.replace("_", "."): content for name, content in others.items()}).items():
        await job.upload(content, name)


async def test_it_gets_a_spec_that_assert_ai_takes_and_a_long_lease(server):
    job = await take(await claim(server, prompts=4))
    frame, spec = job.frame, job.frame["spec"]
    assert (frame["engine"], frame["lease_seconds"]) == ("assert-ai", 300)
    assert (spec["suite"], spec["run"]) == (frame["suite"], frame["run"])
    assert all(re.fullmatch(r"[A-Za-z0-9][\w.-]*", name) for name in (spec["suite"], spec["run"]))
    assert "artifacts_root" not in spec and "tester" not in spec["pipeline"]["inference"]
    assert spec["pipeline"]["test_set"] == {"prompt": {"sample_size": 4}}
    assert spec["pipeline"]["inference"]["target"] == {"endpoint": AGENT}
    assert [(file["path"], file["text"]) for file in frame["files"]] == [(".env", "")]
    [(offered_for,)] = server.sql("select lease_expires_at - leased_at from runs")
    assert round(offered_for) == (await job.beat())["lease_seconds"] == 300


async def test_the_engine_needs_the_capability_and_our_own_runner_keeps_its_short_lease(server):
    (problem,) = (await claim(server, ["suite_v1"], engine="assert-ai")).identity["problems"]
    assert "agent_eval_v1" in problem["error"]
    await server.call("DELETE", f"/eval-behaviors/{problem['behavior_id']}")
    frame = (await take(await claim(server, ["suite_v1", "agent_eval_v1"], engine="assert-ai"))).frame
    assert (frame["engine"], frame["lease_seconds"]) == ("assert-ai", 30)


async def test_the_first_six_artifacts_give_a_readable_run(server):
    job = await take(await claim(server, prompts=5, scenarios=2))
    await job.beat(cases_done=1)
    assert await job.send("watchers") == {"watching": 0}
    tool = {"edit": {"type": "tool_call", "tool_name": "refund", "tool_args": {"order": 7}, "tool_result": '{"ok": 1}'}}
    broke = held(4, events=[said("user", "Hi"), said("system", "[TARGET ERROR: status 500]\nTraceback")])
    await upload(
        job,
        [
            held(1, tool),
            held(2, answer="I promise"),
            held(3),
            broke | {"stop_reason": "target_error"},
            held(5),
            held(6),
        ],
        [scored(1), scored(2, 0, "I promise"), scored(3, refusal=True), scored(5, judge_status="judge_failed")],
        metrics_json=json.dumps(
            {"stages": {"judge": {"calls": 4, "input_tokens": 90}, "test_set": {"calls": 2}}}
        ).encode(),
        manifest_json=b"{}",
        config_yaml=b"",
        artifacts_json=b"{}",
    )
    for _ in range(2):
        assert await job.complete(summary={"pass_rate": 1}, exit_code=0) == {"status": "completed"}
    run, results = await server.run(job.id), await server.results(job.id)
    assert [each["outcome"] for each in results] == ["pass", "fail", "fail", "error", *["unscored"] * 3]
    assert (results[0]["input"], results[0]["output"], results[3]["error"]) == ("Question 1", "Hello", "status 500")
    assert results[0]["transcript"][0]["tool_calls"] == [{"name": "refund", "args": {"order": 7}, "result": {"ok": 1}}]
    assert results[1]["checks"][0]["findings"][0]["quotes"] == [{"turn": 0, "text": "I promise"}]
    summary = run["summary"]
    assert (summary["trials"], summary["pass_rate"], run["gate"]["passed"]) == (7, 0.25, False)
    assert summary["violations"]["rate"] is summary["over_refusals"]["rate"] is None
    assert (summary["judge_usage"]["input_tokens"], summary["generator_usage"]["calls"]) == (90, 2)
    assert "no transcript of 1 of the 7" in run["notes"][0] and "taxonomy.json" in run["notes"][1]
    assert "Retry all of it" in await server.post(f"/eval-runs/{job.id}/retry", {"only_errors": True}, expect=409)


async def test_a_failed_run_keeps_its_results_and_a_taxonomy_gives_the_two_rates(server):
    job = await take(await claim(server, prompts=4))
    await upload(job, map(held, (1, 2, 3)), [scored(1, 0), scored(2, 0), scored(3, 1)], taxonomy_json=TAXONOMY)
    await job.complete(ok=False, error="It crashed.", exit_code=None)
    run = await server.run(job.id)
    assert (run["status"], run["error"], run["summary"]["failed"]) == ("failed", "It crashed.", 3)
    assert [run["summary"][rate]["count"] for rate in ("violations", "over_refusals")] == [2, 1]


async def test_success_with_files_of_garbage_is_no_pass(server):
    job = await take(await claim(server))
    garbage = b"\x00\xff" + b"[" * 50_000
    await upload(job, [held(1, answer="\x00 \ud800")], [garbage], taxonomy_json=garbage, metrics_json=b'{"stages": 1}')
    await job.complete()
    run = await server.run(job.id)
    assert (run["summary"]["unscored"], run["gate"]["passed"]) == (1, False)
    assert "scores.jsonl could not be read" in run["notes"][0]
    assert (await server.results(job.id))[0]["output"] == "\x00 \ufffd"


async def test_a_stale_lease_stores_nothing_and_two_attempts_rows_are_never_joined(start):
    server = await start(assert_ai_lease_seconds=2, lease_seconds=1)
    runner = await claim(server)
    first = await take(runner)
    await upload(first, [held(1)], [scored(1)])
    await eventually(lambda: expired(server, first))
    await first.complete(expect=409)
    assert (await server.run(first.id))["summary"]["passed"] == 0
    await runner.connect()
    second = await take(runner)
    await second.upload(jsonl(held(1, answer="another agent's")), "inference_set.jsonl")
    await second.complete()
    assert [each["outcome"] for each in await server.results(first.id)] == ["unscored"]


async def expired(server, job):
    return "expired" in await server.endings(job.id)
