"""One team's long queue starves no other, and hides nothing of its own."""

from sqlalchemy import insert, select

from housecall_server.core.tables.runs import runs
from housecall_server.leases.dispatcher import CLAIMS_PER_TURN, RUNS_PER_PAGE

GPU = {"gpu": "yes"}


async def queue_many(server, count, **fields):
    run_id = await server.queue(**fields)
    with server.transaction() as db:
        row = db.execute(select(runs).where(runs.c.id == run_id)).one()._asdict()
        del row["pk"]
        db.execute(insert(runs), [row | {"id": f"{run_id}-{number}"} for number in range(count - 1)])


async def test_a_team_is_served_in_its_turn_and_not_after_anothers_backlog(start):
    big = await start(poll_seconds=0.05, offer_seconds=600, lease_seconds=600)
    small = big.as_team("small")
    crowd = [await big.register(f"device-{number}") for number in range(3 * CLAIMS_PER_TURN)]
    lone = await small.register()
    await queue_many(big, 300)
    run_id = await small.queue()
    big.sql("UPDATE runs SET status = 'hidden'")
    for runner in (lone, *crowd):
        await runner.connect()
    assert await (await big.register("last")).poll() == []

    big.sql("UPDATE runs SET status = 'queued'")
    assert (await lone.take()).id == run_id
    assert len({(await runner.take()).id for runner in crowd}) == len(crowd)
    leased = [row.id for row in big.sql("SELECT id FROM runs WHERE status = 'running' ORDER BY leased_at")]
    assert leased.index(run_id) <= 2 * CLAIMS_PER_TURN
    oldest = [row.id for row in big.sql("SELECT id FROM runs ORDER BY pk")][: len(crowd)]
    assert set(leased) == {*oldest, run_id}


async def test_a_run_is_found_behind_pages_of_runs_that_nobody_can_take(server):
    await queue_many(server, 2 * RUNS_PER_PAGE + 1, labels=GPU)
    run_id = await server.queue()
    [offer] = await (await server.register()).poll()
    assert offer["data"]["id"] == run_id


async def test_the_reaper_takes_the_queues_of_the_teams_in_turn(start):
    big = await start(poll_seconds=0.05, lease_seconds=0.2)
    small = big.as_team("small")
    await queue_many(big, 30)
    hopeless = await small.queue()
    # Until a server is one lease old, it lets no queued run expire.
    canary = await big.as_team("canary").queue()
    big.sql("UPDATE runs SET queue_expires_at = 1 WHERE id = :id", id=canary)
    await big.as_team("canary").ended(canary)

    big.sql("UPDATE runs SET queue_expires_at = pk WHERE status = 'queued'")
    assert (await small.ended(hopeless))["status"] == "failed"
    ended = [row.id for row in big.sql("SELECT id FROM runs WHERE ended_at IS NOT NULL ORDER BY ended_at")]
    assert ended.index(hopeless) <= 2
