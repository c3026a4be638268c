"""Learning the shape of an answer from one message."""

import pytest
from aiohttp import web

from housecall.device.discovery.candidates import Candidate
from housecall.device.discovery.sampling import with_answer_shape
from housecall.device.discovery.surroundings import Surroundings
from housecall.net.client import Http
from housecall.net.loopback import address_of, listen, serving
from housecall.protocol.http_target import HttpTarget
from housecall.redaction import Redactor


async def sampled(body, folder):
    async def answer(request):
        return web.Response(text=body, content_type="application/json")

    async with serving(answer, listener := listen()), Http({}) as http:
        candidate = Candidate(HttpTarget(url=address_of(listener)), "you named it")
        return await with_answer_shape(candidate, Surroundings(folder, {}, http, Redactor()), print)


async def test_the_answer_is_told_from_an_echo_of_the_question(tmp_path):
    found = await sampled('{"data": {"response": "Hello", "text": "Hi there"}}', tmp_path)
    assert (found.target.response_path, found.notes) == ("data.text", ())


@pytest.mark.parametrize("depth", [100, 700, 5000])
async def test_an_answer_of_any_depth_does_not_end_the_search(tmp_path, depth):
    found = await sampled('{"a":' * depth + "1" + "}" * depth, tmp_path)
    assert found.notes or found.target.response_path == "$"
