"""Reading a run's results from the server."""

import pytest
from aiohttp import web

from housecall.client.runs import result_pages
from housecall.client.server import Refused, Server
from housecall.system.net.client import Http
from housecall.system.net.loopback import address_of, listen, serving


@pytest.mark.parametrize("body", ["<html>Sign in to the network</html>", '{"error": "blocked"}', "[]"])
async def test_a_proxys_page_in_place_of_results_is_said_to_be_one(body):
    async def answer(request):
        return web.Response(text=body)

    async with serving(answer, listener := listen()), Http({}) as http:
        with pytest.raises(Refused, match="Check the address and any proxy"):
            await anext(result_pages(Server(http, address_of(listener), None), "run"))
