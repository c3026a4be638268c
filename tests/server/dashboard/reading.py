"""Read Home and the page of a run, as a page or as a stream."""

import html
import re

from tests.support.server import Stream, suite


def words(markup):
    return " ".join(html.unescape(re.sub(r"<title>.*?</title>|<[^>]*>", " ", markup)).split())


def rows(markup, kind="trial"):
    """The text of each row, by the trial's position or the run's id."""
    found = re.findall(rf'<tr id="{kind}-(\w+)"[^>]*>(.*?)</tr>', markup, re.S)
    return {int(key) if kind == "trial" else key: words(row) for key, row in found}


def onward(markup):
    found = re.search(r'rel="next"[^>]* href="([^"]+)"', markup)
    return found and html.unescape(found[1])


async def planned(server, count, **fields):
    job = await server.leased(suite(count, **fields))
    await job.plan()
    return job


async def completed(server, *outcomes, **fields):
    job = await planned(server, len(outcomes), **fields)
    await job.results(*outcomes)
    await job.complete()
    return job


async def follow(server, person, path):
    cookies = "; ".join(f"{name}={value}" for name, value in person.browser.cookies.items())
    response = await server.http.get(path, headers={"Accept": "text/event-stream", "Cookie": cookies})
    assert response.content_type == "text/event-stream"
    server.streams.append(Stream(response))
    return server.streams[-1]


async def until_it_shows(stream, text):
    for _ in range(60):
        if text in words(markup := "".join((await stream.expect("regions"))["regions"])):
            return markup
    raise AssertionError(f"the page never showed {text!r}")
