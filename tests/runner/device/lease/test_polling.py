"""The change from polling back to the stream."""

import asyncio

from aiohttp import web

from housecall.client.server import Server
from housecall.device.lease import runner
from housecall.protocol.wire.frames import EvalJob
from housecall.system.net.client import Http
from housecall.system.waiting import running
from tests.support.server import eventually
from tests.support.threaded import ThreadedServer

JOB = EvalJob(id="r", suite="s", run="d", attempt=1, lease_token="t", lease_seconds=600, spec={})
SPELL = 1


class OffersAsTheSpellEnds(ThreadedServer):
    def routes(self, router):
        self.asked = []
        router.add_route("*", "/api/v1/runner/{name}", self._handle)

    async def _handle(self, request):
        self.asked.append(request.match_info["name"])
        if self.asked[-1] == "stream":
            return web.Response(text="", content_type="text/event-stream")
        await asyncio.sleep(SPELL)
        return web.json_response({"events": [{"event": "eval_job", "data": JOB.model_dump()}]})


async def test_no_stream_is_opened_right_after_a_poll_brought_an_offer(monkeypatch):
    """The server takes an unacknowledged offer back from a runner that opens one."""
    monkeypatch.setattr(runner, "POLLING_SPELL_SECONDS", SPELL)
    monkeypatch.setattr(runner, "HELLO_SECONDS", 600)
    offers = []

    async def asked_after_the_offer():
        return offers and server.asked[server.asked.index("poll") + 1 :]

    with OffersAsTheSpellEnds() as server:
        async with Http({}) as http:
            listener = runner.Stream(Server(http, server.url, "token"), offers.append, lambda _: None)
            async with running(listener.listen()):
                after = await eventually(asked_after_the_offer)
    assert offers[0] == JOB and after[0] == "poll"
