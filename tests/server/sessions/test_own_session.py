"""A claim's runner reads its reports and resumes with no API key."""

from tests.support.server import device


async def test_only_the_last_lease_of_a_run_reads_its_report(server):
    job, stranger = await server.leased(), await server.leased()
    await job.plan()
    await job.results("pass", "fail")
    await job.complete()
    first = await job.send("report", limit=1)
    assert first["run"] == await server.run(job.id)
    rest = await job.send("report", cursor=first["results"]["next_cursor"])
    assert first["results"]["items"] + rest["results"]["items"] == await server.results(job.id)
    assert [one["case_id"] for one in (await job.send("report", outcomes=["fail"]))["results"]["items"]] == ["c1"]
    await job.runner.post(f"{job.path}/report", {"lease_token": stranger.token}, 409)
    await stranger.runner.post(f"{job.path}/report", {"lease_token": job.token}, 404)


async def test_a_runner_takes_its_own_session_over_at_once(server):
    old = await server.leased()
    assert [run["id"] for run in (await old.runner.post("/runner/resume"))["runs"]] == [old.id]
    await old.beat(409)
    new = await old.runner.take()
    assert new.attempt == 2
    await old.send("report", 409)
    await server.post(f"/eval-runs/{new.id}/cancel")
    assert (await new.send("report"))["run"]["status"] == "cancelled"
    assert await old.runner.post("/runner/resume") == {"runs": []}


async def test_a_replaced_runner_and_a_daemon_resume_nothing(server):
    job = await server.leased()
    await server.post(f"/eval-sessions/{job.runner.identity['session_id']}/resume", device())
    await job.runner.post("/runner/resume", expect=401)
    await (await server.register("other")).post("/runner/resume", expect=422)
