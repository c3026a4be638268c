"""A run's event stream, and the watchers that it makes."""

import asyncio
import socket
from urllib.parse import urlsplit

from tests.support.server import eventually, suite


def watched_by(job, count):
    async def probe():
        return await job.send("watchers") == {"watching": count}

    return eventually(probe)


async def test_events_come_live_and_resume_without_gaps(server):
    job = await server.leased(suite(70))
    live = await server.watch(job.id)
    await live.until("progress", stage="inference")
    await job.plan()
    await job.results("fail")
    assert await live.expect("results") == {"results": [{"case_id": "c0", "repeat": 0, "outcome": "fail"}]}
    for number in range(1, 70):
        await job.results("pass", first=number)
    await job.complete()
    assert [int(event.id) for event in await live.rest()] == list(range(4, 74))

    resumed = await (await server.watch(job.id, last_event_id=2)).rest()
    assert [int(event.id) for event in resumed] == list(range(3, 74))
    assert resumed[-1].data == {"status": "completed", "attempt": 1, "reason": None}
    for seen in (73, 5000):
        assert await (await server.watch(job.id, seen)).rest() == []


async def test_an_odd_heartbeat_is_trimmed_and_never_refused(server):
    job = await server.leased()
    activity = [{"id": number, "label": "\0" + "x" * 999, "elapsed_ms": -1} for number in range(9)]
    await job.beat(cases_done=10**30, cases_total=2, activity=[*activity, "odd"])
    progress = (await server.run(job.id))["progress"]
    assert (progress["cases_done"], progress["cases_total"]) == (None, 2)
    assert [entry["id"] for entry in progress["activity"]] == ["3", "4", "5", "6", "7", "8"]
    assert await (await server.watch(job.id)).until("progress") == progress


async def test_an_open_stream_on_any_server_is_a_watcher(start):
    server, other = await start(presence_seconds=600), await start(presence_seconds=0.4)
    job = await server.leased()
    assert await job.send("watchers") == {"watching": 0}
    here, _ = await server.watch(job.id), await other.watch(job.id)
    await watched_by(job, 2)
    here.close()
    server.sql("INSERT INTO watchers (id, run_pk, name, expires_at) SELECT 'crashed', pk, '', 1 FROM runs")
    await asyncio.sleep(0.6)  # longer than a watcher lasts without being refreshed
    await watched_by(job, 1)


async def test_waiting_ends_with_the_run_or_with_the_time(server):
    job = await server.leased()
    waiter = asyncio.create_task(server.run(job.id, wait=600))
    assert (await server.run(job.id, wait=0.1))["status"] == "running"
    await job.complete()
    assert (await waiter)["status"] == "completed"


async def test_an_idle_stream_is_pinged(start):
    runner = await (await start(ping_seconds=0.05)).register()
    async with runner.request("GET", "/runner/stream") as response:
        received = await response.content.readuntil(b": ping")
    assert b'"ping_seconds":0.05' in received


async def test_many_streams_and_a_stalled_reader_do_not_hold_up_the_api(start, home):
    server = await start(stall_seconds=1, presence_seconds=600)
    job = await server.leased()
    streams = [await server.watch(job.id) for _ in range(30)]
    await watched_by(job, 30)

    flooded = await server.leased()
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect(("127.0.0.1", urlsplit(server.url).port))
        request = (
            f"GET /api/v1/eval-runs/{flooded.id}/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {server.token}"
        )
        stalled.sendall(request.encode() + b"\r\n\r\n")
        await watched_by(flooded, 1)
        with server.transaction() as db:
            run_pk = db.exec_driver_sql("SELECT max(pk) FROM runs").scalar()
            for event_id in range(3, 303):
                db.exec_driver_sql(f"INSERT INTO events VALUES ({run_pk}, {event_id}, 'results', '{'0' * 50_000}', 0)")
            db.exec_driver_sql(f"UPDATE runs SET last_event = 302 WHERE pk = {run_pk}")
        await flooded.beat(cases_done=1)
        await job.complete()
        for stream in streams:
            assert (await stream.rest())[-1].data["status"] == "completed"
        await watched_by(flooded, 0)
    assert "reader had stalled" in (home / "server.log").read_text()
    (home / "server.log").unlink()
