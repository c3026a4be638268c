"""The HTML file, in a real browser."""

from types import SimpleNamespace

from housecall.reports.html_report import html_report
from tests.reports.stored import AWKWARD, Stored, trial
from tests.support.browser import PHONE, assert_accessible


async def show(open_page, tmp_path, stored, **options):
    file = tmp_path / "report.html"
    file.write_text(stored.render(html_report), encoding="utf-8")
    page = await open_page(SimpleNamespace(url=tmp_path.as_uri()), **options)
    page.requests = []
    page.on("request", lambda request: page.requests.append(request.url))
    await page.goto(file.as_uri())
    return page


async def test_it_shows_outside_text_as_text_in_both_themes_and_fetches_nothing(open_page, tmp_path):
    stored = Stored().add([trial("a", "pass")]).add_all_saying("".join(AWKWARD) + "w" * 300)
    backgrounds = set()
    for options in ({"color_scheme": "light"}, {"color_scheme": "dark", "viewport": PHONE}):
        page = await show(open_page, tmp_path, stored, **options)
        assert await page.inner_text("h1") == "No verdict"
        assert await page.locator("summary .badge").all_inner_texts() == [
            *["fail", "fail", "error", "unscored", "pass"],
            "pass",
        ]
        assert "<script>alert(1)</script>" in await page.locator("details dd").first.inner_text()
        assert await page.locator("script, img, a").count() == 0
        assert page.requests == [page.url]
        await assert_accessible(page)
        backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert backgrounds == {"rgb(246, 247, 248)", "rgb(14, 18, 21)"}


async def test_its_policy_would_stop_a_script(open_page, tmp_path):
    page = await show(open_page, tmp_path, Stored().add([trial("a", "pass")]), allow="Content Security Policy")
    inject = "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))"
    await page.evaluate(inject)
    assert await page.evaluate("window.ran") is None


def test_a_large_run_gives_a_bounded_file_that_says_what_it_left_out():
    stored = Stored().add([trial(f"case-{n}", "fail", output="long " * 2_000) for n in range(1_700)])
    html = stored.render(html_report)
    assert html.count("<details") == 500
    assert "1,200 more are left out" in html
    assert len(html) < 2_000_000
    assert stored.fetched == {"fail": 500}
