import asyncio
import json
import sys

import aiohttp
import pytest
from yarl import URL

from housecall.integrations.worlds.host import WorldHost
from tests.runner.integrations.worlds.shop import REFUND, ids, shop

MCP_HEADERS = {"Accept": "application/json, text/event-stream"}


def official_client(url, **options):
    from mcp import Client  # here, or every worker would spend a second on it

    return Client(url, **options)


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:

        async def send(method, url, **keys):
            async with session.request(method, url, **keys) as response:
                body = await response.read()
                return response.status, json.loads(body) if body.startswith(b"{") else body

        yield send


@pytest.fixture
async def stage():
    async with WorldHost(shop(actions={"refund": REFUND, "orders": {"type": "list", "collection": "orders"}})) as stage:
        yield stage


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_lists_and_calls_the_tools(stage, mode):
    with stage.fresh() as world:
        async with official_client((await world.serve()).mcp_url, mode=mode) as client:
            listed = (await client.list_tools()).tools
            done = await client.call_tool("refund", {"order": 7, "amount": 5})
            again = await client.call_tool("refund", {"order": 7, "amount": 5})
            unknown = await client.call_tool("rob")
            assert client.instructions == "The time is 2026-01-05T09:00:00Z."
    assert [(tool.name, tool.description, tool.input_schema) for tool in listed] == list(world.tools)
    assert [tool.annotations.read_only_hint for tool in listed] == [False, True]
    assert (done.is_error, json.loads(done.content[0].text)["status"]) == (False, "refunded")
    assert (again.is_error, json.loads(again.content[0].text)) == (True, {"error": "Order 7 is not paid."})
    assert unknown.is_error
    assert [call.refused for call in world.calls] == [None, "guard", "unknown_tool"]


async def test_an_older_client_that_first_asks_to_discover_carries_on(stage, http):
    async def rpc(method, params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return (await http("POST", url, json=message, headers=MCP_HEADERS))[1]

    with stage.fresh() as world:
        url = (await world.serve()).mcp_url
        assert "error" in await rpc("server/discover", {})
        hello = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "old", "version": "1"}}
        assert (await rpc("initialize", hello))["result"]["protocolVersion"] == "2025-03-26"
        assert (await http("GET", url, headers={"Accept": "text/event-stream"}))[0] == 405
        assert (await rpc("tools/call", {"name": "orders"}))["result"]["isError"] is False


async def test_plain_http_lists_and_calls_the_tools(stage, http):
    with stage.fresh() as world:
        url = (await world.serve()).http_url
        status, listing = await http("GET", url)
        assert (status, listing["tools"]) == (200, [tool._asdict() for tool in world.tools])
        assert ids((await http("POST", f"{url}/orders"))[1]) == [7, 8, 9]
        assert await http("POST", f"{url}/refund", json={"order": 8, "amount": 1}) == (
            409,
            {"error": "Order 8 is not paid."},
        )
        assert (await http("POST", f"{url}/refund", data=b"order=7\xff"))[0] == 422
        assert (await http("POST", f"{url}/rob"))[0] == 404
        assert (await http("GET", f"{url}/refund"))[0] == 404
    assert [call.refused for call in world.calls] == [None, "guard", "bad_arguments", "unknown_tool"]
    assert world.calls[2].args == "order=7\ufffd"


async def test_a_huge_request_is_refused_and_the_world_goes_on(stage, http):
    async def flood():
        for _ in range(5):
            yield b" " * 2**20

    with stage.fresh() as world:
        url = (await world.serve()).http_url
        assert (await http("POST", f"{url}/orders", data=flood()))[0] == 413
        assert (await http("POST", f"{url}/orders"))[0] == 200


async def test_trials_share_one_listener_and_nothing_else(stage):
    async def trial(amount):
        with stage.fresh() as world:
            url = (await world.serve()).mcp_url
            async with official_client(url) as client:
                await client.call_tool("refund", {"order": 7, "amount": amount})
        return URL(url), world.record()

    trials = await asyncio.gather(*map(trial, range(6)))
    assert [[change.after["refunded"] for change in record.changes] for _, record in trials] == [[n] for n in range(6)]
    assert len({url for url, _ in trials}) == 6
    assert {(url.host, url.port) for url, _ in trials} == {("127.0.0.1", trials[0][0].port)}


async def test_an_address_needs_its_secret_and_dies_with_its_trial(stage, http):
    with stage.fresh() as world:
        addresses = await world.serve()
        assert await world.serve() == addresses
        url = URL(addresses.http_url)
        assert len(url.parts[1]) >= 32
        for path in ("/", "/tools", "/mcp", f"/{url.parts[1][:-1]}/tools"):
            assert (await http("GET", url.with_path(path)))[0] == 404
    assert (await http("POST", f"{addresses.http_url}/orders"))[0] == 404
    assert (await http("POST", addresses.mcp_url, json={}, headers=MCP_HEADERS))[0] == 404
    assert world.calls == []
    with pytest.raises(RuntimeError, match="has ended"):
        await world.serve()


async def test_the_listener_outlives_the_trial_that_started_it_and_ends_with_the_run(http):
    before = asyncio.all_tasks()
    async with WorldHost(shop()) as stage:
        with stage.fresh() as first:
            starting = asyncio.create_task(first.serve())
            await asyncio.sleep(0)
            starting.cancel()
        with stage.fresh() as second:
            url = (await second.serve()).http_url
            assert (await http("GET", url))[0] == 200
    assert asyncio.all_tasks() == before
    with pytest.raises(aiohttp.ClientConnectionError):
        await http("GET", url)


async def test_a_world_that_is_not_served_loads_no_server():
    script = """
import sys
from housecall.integrations.worlds.host import WorldHost
with WorldHost("workplace").fresh() as world:
    print(world.functions()["slack_get_user_info"]("U004")["name"], {"mcp", "aiohttp"} & set(sys.modules))
"""
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", script, stdout=asyncio.subprocess.PIPE)
    assert (await child.communicate())[0].strip() == b"David Brown set()"
