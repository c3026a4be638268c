import pytest
from aiohttp import web

from housecall.system.net.client import Http


async def in_chunks(request):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(b"data: Hello\n\n")
    return response


@pytest.mark.parametrize(
    ("answer", "connections"),
    [(lambda _: "Hello", 1), (lambda _: web.Response(status=500, text="It broke"), 3), (in_chunks, 3)],
)
async def test_a_connection_is_not_used_again_after_an_error_or_a_stream(agent, answer, connections):
    ports = set()

    def noting_the_port(body, request):
        ports.add(request.transport.get_extra_info("peername")[1])
        return answer(request)

    agent.answer = noting_the_port
    async with Http({}) as http:
        for _ in range(3):
            async with http.request("POST", agent.chat) as response:
                assert await response.read()
    assert len(ports) == connections
