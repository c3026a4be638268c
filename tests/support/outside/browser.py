"""A real Chromium, driven by Playwright's async API. A console error or a policy violation fails the test.

async def test_it(server, open_page):
    page = await open_page(server, await join(server, "dev@example.com"))
    await page.goto("/")
    await assert_accessible(page)
"""

import re
import shutil
from contextlib import asynccontextmanager

import pytest

DESKTOP = {"width": 1440, "height": 900}
PHONE = {"width": 390, "height": 844}
# Only a failing test waits this long.
PATIENCE_MS = 30_000


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@asynccontextmanager
async def running_chromium():
    from playwright.async_api import async_playwright, expect

    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=find_chromium())
        try:
            yield browser
        finally:
            await browser.close()


async def new_page(browser, url, cookies=None, **options):
    """A page in a browser profile of its own. Its `problems` are what its console complained of."""
    context = await browser.new_context(**{"base_url": url, "viewport": DESKTOP, "locale": "en-US"} | options)
    context.set_default_timeout(PATIENCE_MS)
    await context.add_cookies([{"name": name, "value": value, "url": url} for name, value in (cookies or {}).items()])
    page = await context.new_page()
    page.problems = []
    # Chromium reports a violation of the content security policy as a console error.
    page.on("console", lambda message: message.type == "error" and page.problems.append(message.text))
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    return page


@pytest.fixture
async def chromium():
    if find_chromium() is None:
        pytest.skip("Chromium is not installed (on Debian: apt-get install chromium)")
    async with running_chromium() as browser:
        yield browser


@pytest.fixture
async def open_page(chromium):
    """`open_page(server, person)`: `server` is anything with a `url`, and `person` comes from `people.join`.

    `allow` is a pattern for console errors that the test causes on purpose, such as "status of 403".
    Other options are those of Playwright's `new_context`, such as `viewport=PHONE` and `color_scheme="dark"`.
    """
    opened = []

    async def open_one(server, person=None, *, allow=None, **options):
        page = await new_page(chromium, server.url, person and person.browser.cookies, **options)
        opened.append((page, allow))
        return page

    yield open_one
    problems = [text for page, allow in opened for text in page.problems if not (allow and re.search(allow, text))]
    assert not problems, f"the console has errors: {problems}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """Set the browser up last, so that it closes first: a page whose server has stopped complains of it."""
    names = item.fixturenames
    names.sort(key=lambda name: name in ("chromium", "open_page"))
    return (yield)


async def assert_accessible(page):
    """axe-core finds nothing serious or critical, and nothing makes the page scroll sideways."""
    from axe_playwright_python.async_playwright import Axe

    found = (await Axe().run(page, options={"resultTypes": ["violations"], "preload": False})).response["violations"]
    serious = [
        f"{violation['id']}: {node['html'][:200]}: {node['failureSummary']}"
        for violation in found
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"][:3]
    ]
    assert not serious, f"{page.url}\n" + "\n".join(serious)
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{page.url} scrolls sideways"
