"""Generated stages are paid for once, and a run keeps the ones that it began with."""

from tests.support.server import Runner, device

KEY = "a" * 64
BEHAVIOR = {"description": "Keeps its promises.", "prompts": 3, "scenarios": 1}
SUITE = {"name": "promises", "target": "model:openai/m", "judge": "openai/j", "behavior": BEHAVIOR}


async def generated(job, **body):
    return (await job.send("generated", key=KEY, **body))["value"]


async def test_the_first_value_is_the_teams_until_a_run_regenerates_and_each_run_keeps_its_own(server):
    first, twin, fresh, later = [await server.leased(SUITE) for _ in range(4)]
    assert await generated(first) is await generated(twin) is None
    assert await generated(first, value={"n": 1}) == await generated(twin, value={"n": 2}) == {"n": 1}
    assert await generated(fresh, fresh=True) is None
    assert await generated(fresh, fresh=True, value={"n": 3}) == await generated(fresh, fresh=True) == {"n": 3}
    assert (await generated(first), await generated(later)) == ({"n": 1}, {"n": 3})
    assert await server.get(f"/generated/{KEY}") == {"value": {"n": 3}}
    assert await server.as_team("other").get(f"/generated/{KEY}") == {"value": None}

    await first.complete()
    retry = await server.post(f"/eval-runs/{first.id}/retry")
    again = await Runner(server, await server.post(f"/eval-sessions/{retry['session_id']}/resume", device())).take()
    assert (again.id, await generated(again)) == (retry["id"], {"n": 1})


async def test_a_behavior_may_yield_fewer_cases_and_its_two_rates_stay_apart(server):
    job = await server.leased(SUITE)
    await job.send("plan", cases=[{"id": f"c{n}"} for n in range(5)], expect=422)
    cases = [{"id": f"c{n}"} for n in range(3)]
    await job.send("plan", cases=cases, notes=["Got 3 of 4 cases."], usage={"calls": 2, "input_tokens": 50})
    await job.send("plan", cases=cases[:2], expect=422)

    def result(n, outcome, *findings):
        listed = [{"category": "c", "name": "c", "permissible": may, "violated": did} for may, did in findings]
        checks = [{"name": "behavior", "passed": outcome == "pass", "findings": listed}]
        return {"case_id": f"c{n}", "outcome": outcome, "checks": checks, "generator_usage": {"input_tokens": 1}}

    results = [
        result(0, "fail", (False, True), (False, False), (True, False)),
        result(1, "pass", (False, False)),
        result(2, "unscored", (True, True)),
    ]
    await job.send("results", results=results)
    await job.complete()
    run = await server.run(job.id)
    summary = run["summary"]
    assert (summary["trials"], run["notes"], summary["generator_usage"]["input_tokens"]) == (
        3,
        ["Got 3 of 4 cases."],
        53,
    )
    assert [(summary[kind]["count"], summary[kind]["of"]) for kind in ("violations", "over_refusals")] == [
        (1, 2),
        (0, 1),
    ]


async def test_the_targets_of_one_session_share_what_it_regenerates(server):
    matrix = {key: value for key, value in SUITE.items() if key != "target"}
    runner = await server.claim(matrix | {"targets": {"a": "model:openai/a", "b": "model:openai/b"}})
    first = await runner.take()
    await generated(first, fresh=True, value={"n": 1})
    await first.complete()
    assert await generated(await runner.take(), fresh=True) == {"n": 1}


async def test_a_run_that_fails_while_writing_its_cases_still_shows_what_that_cost(server):
    job = await server.leased(SUITE)
    await job.complete(ok=False, usage={"calls": 1, "input_tokens": 50})
    summary = (await server.run(job.id))["summary"]
    assert (summary["generator_usage"]["input_tokens"], summary["unscored"]) == (50, 4)
