import time

from housecall.device.lease import Lease
from housecall.device.server import Server
from housecall.net.client import Http
from housecall.protocol.frames import EvalJob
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
