"""A run that ends without `complete` keeps the results that its artifacts hold."""

import shutil

import pytest

from tests.runner.integrations.assert_ai.files import TAXONOMY, held, scored
from tests.runner.integrations.assert_ai.test_third_party import claim, take, upload


async def cancel(server, job):
    assert (await server.post(f"/eval-runs/{job.id}/cancel"))["summary"]["passed"] == 1


async def cancel_in_the_queue(server, job):
    await job.send("release")
    await cancel(server, job)


async def pass_the_deadline(server, job):
    server.sql("UPDATE runs SET deadline_seconds = 0")


async def give_up(server, job):
    await job.send("release", failed=True)


async def half_done(server):
    job = await take(await claim(server, prompts=4))
    await upload(job, [held(1), held(2), held(3)], [scored(1), scored(2, 0)], taxonomy_json=TAXONOMY)
    return job


@pytest.mark.parametrize(
    ("end", "status"),
    [(cancel, "cancelled"), (cancel_in_the_queue, "cancelled"), (pass_the_deadline, "failed"), (give_up, "failed")],
)
async def test_the_cases_that_were_judged_or_answered_are_kept(start, end, status):
    server = await start(poll_seconds=0.05, max_fruitless_attempts=1)
    job = await half_done(server)
    await end(server, job)
    run, results = await server.ended(job.id), await server.results(job.id)
    assert run["status"] == status and not run["gate"]["passed"]
    assert [run["summary"][name] for name in ("passed", "failed", "unscored")] == [1, 1, 2]
    assert [(each["outcome"], each["output"]) for each in results] == [
        ("pass", "Hello"),
        ("fail", "Hello"),
        ("unscored", "Hello"),
        ("unscored", None),
    ]
    assert results[3]["error"] == "The run ended before assert-ai had finished this case."
    assert (await server.items(f"/eval-runs/{job.id}/attempts"))[0]["results"] == 4
    await job.complete(expect=409)


async def test_a_cancel_does_not_wait_for_a_store_that_has_failed(server, home):
    job = await half_done(server)
    shutil.rmtree(home / "blobs")
    run = await server.post(f"/eval-runs/{job.id}/cancel")
    assert run["status"] == "cancelled" and "could not read the run's artifacts" in run["notes"][0]
    assert "File storage failed" in (home / "server.log").read_text()
    (home / "server.log").unlink()
