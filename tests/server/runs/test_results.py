"""Plans, results and the summaries that the server makes of them."""

import random

import pytest

from housecall.protocol.results.trials import TrialResult
from tests.support.server import suite


async def test_the_four_outcomes_share_one_denominator(server):
    job = await server.leased(suite(100))
    await job.plan()
    await job.results(*["pass"] * 51, *["fail"] * 26, *["unscored"] * 13, *["error"] * 10)
    await job.complete(summary={"passed": 100})
    run = await server.run(job.id)
    counts = [run["summary"][name] for name in ("passed", "failed", "unscored", "errors", "pass_rate")]
    assert counts == [51, 26, 13, 10, 51 / 87]
    assert (run["gate"]["passed"], run["gate"]["conclusive"]) == (False, False)


async def test_the_live_summary_equals_the_final_one_however_batches_arrive(server):
    job = await server.leased(suite(12, repeats=4))
    await job.plan()
    dice = random.Random(7)
    results = [
        {
            "case_id": f"c{case}",
            "repeat": repeat,
            "outcome": dice.choice(["pass", "pass", "fail", "error", "unscored"]),
            "score": dice.random(),
            "judge_usage": {"calls": 1, "input_tokens": 10},
        }
        for case in range(12)
        for repeat in range(4)
    ]
    twice = dice.sample(results * 2, 96)
    replies = [await job.send("results", results=twice[start : start + 7]) for start in range(0, 96, 7)]
    assert sum(reply["stored"] for reply in replies) == 48
    [live] = await server.items("/eval-runs")
    assert not live["gate"]["passed"]
    await job.complete()
    final = (await server.run(job.id))["summary"]
    assert live["summary"] == final | {"mean_score": pytest.approx(final["mean_score"])}
    assert final["passed"] == sum(result["outcome"] == "pass" for result in results)
    assert (final["judge_usage"]["calls"], final["judge_usage"]["input_tokens"]) == (48, 480)
    assert [each["outcome"] for each in await server.results(job.id)] == [each["outcome"] for each in results]


async def test_listing_runs_reads_no_trial(server):
    for ends in (True, False):
        job = await server.leased()
        await job.plan()
        await job.results("pass")
        if ends:
            await job.complete()
    before = await server.items("/eval-runs")
    server.sql("DROP TABLE trials")
    assert await server.items("/eval-runs") == before
    assert [(run["summary"]["pending"], run["summary"]["pass_rate"]) for run in before] == [(1, 1.0), (0, 1.0)]


async def test_the_first_result_of_a_trial_wins(server):
    job = await server.leased()
    await job.plan()
    batch = [{"case_id": "c1", "outcome": outcome, "attempt": 9} for outcome in ("fail", "pass")]
    assert (await job.send("results", results=batch))["stored"] == 1
    assert (await job.results("pass", "pass"))["stored"] == 1
    assert [(each["outcome"], each["attempt"]) for each in await server.results(job.id)] == [("pass", 1), ("fail", 1)]


async def test_a_plan_must_agree_with_the_spec_and_with_itself(server):
    job = await server.leased()
    assert "plan first" in await job.results("pass", expect=422)
    cases = [{"id": "c0", "hash": "aa"}, {"id": "c1"}]
    assert "submitted with 2" in await job.send("plan", 422, cases=cases[:1])
    assert "2 repeats" in await job.send("plan", 422, cases=cases, repeats=2)
    assert "same id" in await job.send("plan", 422, cases=[cases[0]] * 2)
    assert await job.send("plan", cases=cases) == await job.send("plan", cases=cases)
    assert "different plan" in await job.plan(expect=422)
    assert '"c2"' in await job.results("pass", "pass", "pass", expect=422)
    assert "repeat 1" in await job.results("pass", repeat=1, expect=422)
    await job.send("started", 422, case_id="c2")
    assert await server.results(job.id) == []


async def test_a_later_attempt_learns_what_is_stored_and_what_was_started(server):
    job = await server.leased(suite(3, side_effects=True))
    await job.plan()
    for case_id in ("c0", "c1"):
        await job.send("started", case_id=case_id)
    await job.results("pass", output="kept")
    assert (await job.plan())["started"] == []
    await job.send("release")
    again = await job.runner.take()
    plan = await again.plan()
    assert (plan["stored"], plan["started"]) == ([["c0", 0]], [["c1", 0]])
    assert [each["output"] for each in (await again.send("stored-results"))["items"]] == ["kept"]
    await again.complete()
    _, started, untouched = await server.results(job.id)
    assert (started["outcome"], untouched["outcome"]) == ("unscored", "unscored")
    assert "side effects" in started["error"]
    assert untouched["error"] == "The runner completed the run without a result for this trial."
    assert not (await server.run(job.id))["gate"]["passed"]


async def test_a_run_that_never_sent_a_plan_is_all_unscored(server):
    job = await server.leased(suite(2, repeats=2, gate={"min_pass_rate": 0, "max_unscored": 99}))
    assert await server.results(job.id) == []
    await job.complete()
    run = await server.run(job.id)
    assert (run["summary"]["unscored"], run["summary"]["pass_rate"], run["gate"]["passed"]) == (4, None, False)
    keys = [(each["case_id"], each["repeat"], each["outcome"]) for each in await server.results(job.id, limit=3)]
    assert keys == [(case_id, repeat, "unscored") for case_id in ("c0", "c1") for repeat in (0, 1)]
    assert len(await server.results(job.id, case_id="c1", limit=1)) == 2
    assert await server.results(job.id, outcome="pass") == []


async def test_results_are_filtered_and_paged_by_count_and_by_size(start):
    server = await start(max_page_bytes=5000)
    job = await server.leased(suite(6))
    await job.plan()
    await job.results("pass", "fail", "error", "pass", "fail", output="é" * 1000)
    await job.results("pass", first=5, output="x" * 9000)
    path = f"/eval-runs/{job.id}/results"
    assert [len(page) for page in await server.pages(path)] == [2, 2, 1, 1]
    assert [len(page) for page in await server.pages(path, limit=1)] == [1] * 6
    assert [each["case_id"] for each in await server.items(path, outcome=["fail", "error"])] == ["c1", "c2", "c4"]
    assert [each["outcome"] for each in await server.items(path, case_id="c2")] == ["error"]
    assert "1000" in await server.get(path, 422, limit=1001)


async def test_whatever_an_agent_says_is_stored_and_served(server):
    job = await server.leased()
    await job.plan()
    said = "\0\x1b[2J\r\n\ndata: x\u2028'; DROP TABLE runs; -- 😀\uffff"
    usage = {"input_tokens": 2**53 - 1}
    await job.results("fail", "fail", output={said: [said, 10**40]}, error=said + "\ud800", target_usage=usage)
    await job.complete(ok=False, error=said)
    result = TrialResult.model_validate((await server.results(job.id))[0])
    assert (result.output, result.error) == ({said: [said, 10**40]}, said + "\ufffd")
    assert "\0" not in (await server.run(job.id))["error"]


async def test_a_result_that_could_not_be_read_back_is_refused(server):
    job = await server.leased()
    await job.plan()
    deep = {}
    for _ in range(300):
        deep = {"a": deep}
    assert "finite" in await job.results("pass", score=float("nan"), expect=422)
    assert "deeper than" in await job.results("pass", output=deep, expect=422)
    assert "deeper than" in await job.results("pass", history=[deep], expect=422)
    turn = {"input": "a", "output": "b", "seconds": 1, "context": [deep]}
    assert "The context of case" in await job.results("pass", transcript=[turn], expect=422)
    assert await server.results(job.id) == []


async def test_a_run_of_the_most_trials_works(server):
    job = await server.leased(suite(2000, repeats=100))
    await job.plan()
    await job.results(*["pass"] * 2000, repeat=99)
    await job.complete()
    summary = (await server.run(job.id))["summary"]
    assert (summary["trials"], summary["passed"], summary["unscored"]) == (200_000, 2000, 198_000)
    assert [len(page) for page in await server.pages(f"/eval-runs/{job.id}/results", outcome="pass", limit=1000)] == [
        1000,
        1000,
    ]
