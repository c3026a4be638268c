import time

import pytest
from aiohttp import web

from housecall.client.server import Server
from housecall.device.lease.lease import Lease, Undelivered
from housecall.protocol.wire.frames import EvalJob
from housecall.system.net.client import Http
from housecall.system.net.retry import Retries
from tests.support.agent import Agent


class Accepting(Agent):
    def routes(self, router):
        router.add_post("/{path:.*}", self._handle)


async def test_a_lease_is_in_doubt_after_a_sleep_until_the_server_confirms_it(monkeypatch):
    job = EvalJob(id="r", suite="s", run="d", attempt=1, lease_token="t", lease_seconds=600, spec={})
    with Accepting(lambda body, request: {"lease_seconds": 600}) as server:
        async with Http({}) as http:
            lease = Lease(Server(http, server.url, "token"), job)
            assert not lease.certain
            await lease.send_once("progress", lease.body())
            assert lease.certain
            real_time = time.time
            # The monotonic clock stood still, as it does in sleep; only the wall clock shows the hour.
            for offset in (3600, -3600):
                monkeypatch.setattr(time, "time", lambda offset=offset: real_time() + offset)
                assert not lease.certain
                await lease.send_once("progress", lease.body())
                assert lease.certain


@pytest.mark.parametrize(("status", "embedded", "waits"), [(503, False, True), (500, False, False), (503, True, False)])
async def test_only_an_outage_of_a_remote_server_is_waited_out_while_heartbeats_pass(
    monkeypatch, status, embedded, waits
):
    monkeypatch.setattr(Retries, "backoff", lambda *_: 0)
    job = EvalJob(id="r", suite="s", run="d", attempt=1, lease_token="t", lease_seconds=600, spec={})
    refusals, said = [web.json_response({"detail": "No storage."}, status=status) for _ in range(20)], []

    def answer(body, request):
        return refusals.pop() if refusals and request.path.endswith("/results") else {"lease_seconds": 600}

    with Accepting(answer) as server:
        async with Http({}) as http:
            lease = Lease(Server(http, server.url, "token", embedded=embedded), job, said.append)

            async def beat_and_send():
                await lease.send_once("progress", lease.body())
                return await lease.send_once("results", lease.body())

            if waits:
                await lease.persist("results", beat_and_send)
            else:
                with pytest.raises(Undelivered, match="No storage"):
                    await lease.persist("results", beat_and_send)
    assert (refusals == [], len(said)) == (waits, waits)
