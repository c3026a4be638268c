"""A retry is a new run, on both databases."""

from tests.support.server import suite


async def test_a_retry_of_the_errors_carries_the_rest_over_and_keeps_the_first_run(server):
    job = await server.leased(suite(4))
    await job.plan()
    await job.results("pass", "error", "fail")
    await server.post(f"/eval-runs/{job.id}/retry", expect=409)
    await job.complete()
    first = await server.run(job.id)

    again = await server.post(f"/eval-runs/{job.id}/retry", {"only_errors": True})

    counts = [again["summary"][key] for key in ("passed", "failed", "errors", "unscored", "pending")]
    assert (again["status"], again["parent_run_id"], counts) == ("queued", job.id, [1, 1, 0, 0, 2])
    assert [result["carried_from"] for result in await server.results(again["id"])] == [job.id] * 2
    assert await server.run(job.id) == first
    assert (await server.post(f"/eval-runs/{job.id}/retry"))["summary"]["pending"] == 4


async def test_a_misspelt_key_is_refused_rather_than_ignored(server):
    job = await server.leased(suite(1))
    await job.plan()
    await job.results("pass")
    await job.complete()
    await server.post(f"/eval-runs/{job.id}/retry", {"only_errors": True}, expect=409)
    await server.post(f"/eval-runs/{job.id}/retry", {"only_error": True}, expect=422)
    await server.post("/eval-runs", {"suite": suite(1), "label": {"os": "linux"}}, expect=422)
