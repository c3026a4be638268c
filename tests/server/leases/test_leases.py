"""One lease at a time, and no write under an old one."""

import asyncio

import pytest
from sqlalchemy import text

from tests.support.server import PATIENCE, Job, eventually, running_server, suite

SHORT = {"lease_seconds": 0.6, "poll_seconds": 0.05}


async def refuses_everything(job):
    await job.beat(expect=409)
    await job.plan(expect=409)
    await job.results("fail", "fail", expect=409)
    await job.upload(b"stale", expect=409)
    await job.send("started", 409, case_id="c1")
    await job.send("blob", 409, sha256="0" * 64)
    for callback in ("watchers", "stored-results", "release"):
        await job.send(callback, 409)
    await job.complete(ok=False, error="stale", expect=409)


async def test_twenty_runners_on_two_servers_get_one_lease(start):
    servers = [await start(), await start()]
    runners = [await servers[number % 2].register(f"device-{number}") for number in range(20)]
    run_id = await servers[0].queue()
    replies = await asyncio.gather(*(runner.poll() for runner in runners))
    assert [frame["data"]["id"] for frames in replies for frame in frames] == [run_id]
    assert await servers[1].endings(run_id) == [None]


async def test_a_runner_that_was_taken_over_changes_nothing(start):
    server = await start(poll_seconds=0.05)
    run_id = await server.queue()
    paused = await (await server.register("a")).take()
    await paused.plan()
    await paused.results("pass")
    server.sql("UPDATE runs SET lease_expires_at = 1")
    await (await server.watch(run_id)).until("status", status="queued", attempt=1)
    assert (await paused.runner.stream.expect("cancel"))["attempt"] == 1
    assert await paused.runner.stream.next() is None

    current = await (await server.register("b")).take()
    assert (await current.plan())["stored"] == [["c0", 0]]
    before = await server.run(run_id)
    await refuses_everything(paused)
    assert await server.run(run_id) == before
    assert await server.items(f"/eval-runs/{run_id}/artifacts") == []

    await current.results("fail", "pass")
    await current.complete()
    assert [(each["outcome"], each["attempt"]) for each in await server.results(run_id)] == [("pass", 1), ("pass", 2)]
    attempts = await server.items(f"/eval-runs/{run_id}/attempts", limit=1)
    history = [(each["device"], each["ending"], each["results"]) for each in attempts]
    assert history == [("a", "expired", 1), ("b", "completed", 1)]


async def test_a_device_that_gets_its_run_again_cannot_use_the_old_token(server):
    first = await server.leased()
    await first.send("release", reason="Closing the lid.")
    second = await first.runner.take()
    assert (second.id, second.attempt) == (first.id, 2)
    await refuses_everything(first)
    await second.beat()


async def test_a_lease_token_is_useless_to_another_runner(server):
    await server.queue()
    job = await (await server.register("a")).take()
    await refuses_everything(Job(await server.register("b"), job.frame))
    await job.beat()


async def test_a_repeated_completion_has_one_effect_and_a_different_one_is_refused(server):
    job = await server.leased()
    await job.plan()
    await job.results("pass", "pass")
    assert await job.complete() == {"status": "completed"}
    ended = await server.run(job.id)
    assert await job.complete() == {"status": "completed"}
    await refuses_everything(job)
    await server.post(f"/eval-runs/{job.id}/cancel", expect=409)
    assert await server.run(job.id) == ended
    statuses = [event.data["status"] for event in await (await server.watch(job.id)).rest() if event.name == "status"]
    assert statuses == ["queued", "running", "completed"]


async def test_of_a_completion_and_a_cancel_exactly_one_wins(start):
    server, other = await start(), await start()
    for _ in range(8):
        job = await server.leased()
        completed, cancelled = await asyncio.gather(
            job.complete(expect=None), other.post(f"/eval-runs/{job.id}/cancel", expect=None)
        )
        assert sorted([completed, cancelled]) == [200, 409]
        await job.beat(expect=409)
        winner = "completed" if completed == 200 else "cancelled"
        assert (await server.run(job.id))["status"] == winner
        assert await server.endings(job.id) == [winner]


async def test_of_a_completion_and_the_reaper_exactly_one_wins(start):
    server, reaping = await start(poll_seconds=600), await start(lease_seconds=0.04, poll_seconds=0.005)
    for delay in (0, 0.001, 0.002, 0.004, 0.008, 0.05):
        job = await server.leased()
        job.runner.stream.close()
        reaping.sql("UPDATE runs SET lease_expires_at = 1 WHERE id = :id", id=job.id)
        await asyncio.sleep(delay)  # moves the completion across the reaper's tick
        status = await job.complete(expect=None)
        await job.beat(expect=409)
        outcome = (status, (await server.run(job.id))["status"], await server.endings(job.id))
        assert outcome in [(200, "completed", ["completed"]), (409, "queued", ["expired"])]


async def test_a_write_that_waited_for_the_lock_is_checked_after_the_wait(server):
    job = await server.leased()
    await job.plan()
    with server.transaction() as db:
        db.execute(text("SELECT 1 FROM runs" + (" FOR UPDATE" if server.database_url else "")))
        write = asyncio.create_task(job.results("pass", "pass", expect=409))

        async def blocked():
            return db.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

        # SQLite cannot say who waits for its lock.
        await (eventually(blocked) if server.database_url else asyncio.wait([write], timeout=0.3))
        assert not write.done()
        db.execute(text("UPDATE runs SET lease_hash = 'of the next attempt'"))
    await write
    assert await server.results(job.id) == []


async def test_reconnecting_replaces_the_stream_and_an_unseen_offer(server):
    runner = await server.claim()
    unseen, old_stream = await runner.take(), runner.stream
    await runner.connect()
    fresh = await runner.take()
    assert (fresh.id, fresh.attempt) == (unseen.id, 2)
    assert await old_stream.rest() == []
    await unseen.beat(expect=409)
    await fresh.beat()


async def test_reconnecting_keeps_an_acknowledged_lease_and_never_repeats_it(server):
    job = await server.leased()
    await job.runner.connect()
    await job.complete()
    assert await job.runner.stream.rest() == []
    assert await server.endings(job.id) == ["completed"]


async def test_an_offer_down_a_dead_stream_goes_to_another_runner_well_before_a_lease(start):
    server = await start(lease_seconds=10 * PATIENCE, offer_seconds=0.5, poll_seconds=0.05)
    run_id = await server.queue()
    await (await server.register("dead")).take()
    job = await (await server.register("alive")).take()
    assert (job.id, job.attempt) == (run_id, 2)


async def test_a_polling_runner_keeps_its_offer_and_hears_of_a_cancel_between_polls(server):
    runner = await server.register()
    assert await runner.poll() == []
    waiting = asyncio.create_task(runner.poll(wait=PATIENCE))
    run_id = await server.queue()
    [offer] = await waiting
    assert await runner.poll() == []
    await Job(runner, offer["data"]).beat()
    await server.post(f"/eval-runs/{run_id}/cancel")
    [cancel] = await runner.poll()
    assert cancel == {"event": "cancel", "data": {"id": run_id, "attempt": 1, "reason": "The run was cancelled."}}
    assert await runner.poll() == []


async def test_a_restarted_server_gives_runners_a_lease_period_to_come_back(home, database_url, start):
    async with running_server(home, database_url=database_url) as first:
        healthy, dead = await first.leased(), await first.leased()
        first.sql("UPDATE runs SET lease_expires_at = leased_at")
    second = await start(lease_seconds=2, poll_seconds=0.02)
    healthy.runner.http = second.http
    await asyncio.sleep(0.3)  # many of the reaper's ticks

    async def beat_until_the_other_is_reaped():
        await healthy.beat()
        return await second.endings(dead.id) == ["expired"]

    await eventually(beat_until_the_other_is_reaped)
    assert await second.endings(healthy.id) == [None]


async def test_a_run_that_kills_every_runner_fails_with_the_reason(start):
    server = await start(lease_seconds=0.2, poll_seconds=0.05)
    run_id, next_id = await server.queue(), await server.queue(labels={"late": "yes"})
    for attempt in (1, 2, 3):
        assert (await (await server.register(f"victim-{attempt}")).take()).attempt == attempt
    run = await server.ended(run_id)
    assert run["status"] == "failed"
    assert "3 attempts in a row without a new result" in run["error"]
    assert (await (await server.register(labels={"late": "yes"})).take()).id == next_id


async def test_only_attempts_in_a_row_without_a_result_count_against_a_run(start):
    server = await start(max_fruitless_attempts=2)
    runner = await server.claim()

    async def lose_an_offer():
        await runner.take()
        await runner.connect()

    await lose_an_offer()
    for _ in range(3):
        await (await runner.take()).send("release")
    job = await runner.take()
    await job.plan()
    await job.results("pass")
    await job.send("release")
    await lose_an_offer()
    await runner.take()
    assert (await server.run(job.id))["status"] == "running"
    await runner.connect()
    assert (await server.run(job.id))["status"] == "failed"


async def test_two_reapers_handle_each_expiry_once_and_pass_over_a_broken_row(start, home):
    server = await start()
    broken, *jobs = [await server.leased() for _ in range(5)]
    await start(**SHORT)
    await start(**SHORT)
    server.sql("UPDATE runs SET leased_at = NULL WHERE id = :id", id=broken.id)
    server.sql("UPDATE runs SET lease_expires_at = 1")
    for job in jobs:
        await (await server.watch(job.id)).until("status", status="queued", attempt=1)
    assert server.sql("SELECT fruitless_attempts, last_event FROM runs WHERE status = 'queued'") == [(1, 3)] * 4

    async def complained():
        return log.exists() and f"Run {broken.id} could not be reaped" in log.read_text()

    log = home / "server.log"
    await eventually(complained)
    server.sql("UPDATE runs SET leased_at = 0 WHERE id = :id", id=broken.id)
    await (await server.watch(broken.id)).until("status", status="queued", attempt=1)
    log.unlink()


async def test_a_hung_run_with_a_healthy_lease_hits_its_deadline(start):
    server = await start(poll_seconds=0.05)
    job = await (await server.claim(suite(deadline=0.3))).take()
    assert "deadline of 0.3 s" in (await job.runner.stream.expect("cancel"))["reason"]
    assert (await server.run(job.id))["status"] == "failed"
    await job.beat(expect=409)


async def test_a_deadline_counts_leased_time_only(start):
    server = await start(poll_seconds=0.02)
    job = await server.leased(suite(deadline=1000))
    server.sql("UPDATE runs SET created_at = 0, started_at = 0, leased_at = leased_at - 600")
    await job.send("release")
    again = await job.runner.take()
    await asyncio.sleep(0.1)  # several of the reaper's ticks
    await again.beat()
    server.sql("UPDATE runs SET leased_at = leased_at - 600")
    assert "deadline" in (await server.ended(job.id))["error"]


@pytest.mark.parametrize("moment", ["queued", "offered", "working", "disconnected"])
async def test_a_cancel_is_final_whenever_it_comes(server, moment):
    run_id, runner = await server.queue(), await server.register()
    job = None if moment == "queued" else await runner.take()
    if moment in ("working", "disconnected"):
        await job.plan()
        await job.results("pass")
    if moment == "disconnected":
        runner.stream.close()
    cancelled = await server.post(f"/eval-runs/{run_id}/cancel")
    assert (cancelled["status"], cancelled["gate"]["passed"]) == ("cancelled", False)
    assert cancelled["summary"]["unscored"] == (2 if moment in ("queued", "offered") else 1)
    if moment in ("offered", "working"):
        assert (await runner.stream.expect("cancel"))["id"] == run_id
    if job:
        await refuses_everything(job)
    assert [frame for frame in await runner.poll() if frame["event"] == "eval_job"] == []
    assert await server.post(f"/eval-runs/{run_id}/cancel") == cancelled


async def test_changes_made_by_another_server_are_found_by_the_slow_poll(start):
    near, far = await start(poll_seconds=0.05), await start()
    runner = await near.register()
    await runner.connect()
    run_id = await far.queue()
    assert (await runner.take()).id == run_id
    watcher, waiter = await near.watch(run_id), asyncio.create_task(near.ended(run_id))
    await far.post(f"/eval-runs/{run_id}/cancel")
    assert (await runner.stream.expect("cancel"))["id"] == run_id
    assert (await watcher.rest())[-1].data["status"] == (await waiter)["status"] == "cancelled"


async def test_callbacks_also_answer_at_the_compatible_path(server):
    job = await server.leased()
    job.path = f"/workbench/coding-agent/local-runner/evals/{job.id}"
    assert await job.beat(from_a_newer_runner=True) == {"lease_seconds": 30}
    await job.upload(b"{}")
    await job.complete(ok=False, error="x" * 5000, exit_code=None, summary={"passed": 2})
    run = await server.run(job.id)
    assert (run["status"], len(run["error"]), run["summary"]["passed"]) == ("failed", 4000, 0)
