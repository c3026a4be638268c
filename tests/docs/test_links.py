import re
from urllib.parse import unquote

from tests.support.manual import PAGES, ROOT, prose


def links(page):
    found = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", prose(page)))
    return [link for link in found if not re.match(r"[a-z]+:", link)]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = unquote(link).partition("#")
    file = ((ROOT / page).parent / path).resolve() if path else ROOT / page
    return file.exists() and (not anchor or anchor in anchors(file.relative_to(ROOT).as_posix()))


def test_every_link_leads_to_a_file_and_a_heading():
    every = [(page, link) for page in PAGES for link in links(page)]
    assert len(every) > 200
    assert [each for each in every if not leads_somewhere(*each)] == []
    assert not leads_somewhere("README.md", "docs/commands.md#no-such-heading")


def test_the_readme_leads_to_every_page():
    linked = {link.partition("#")[0] for link in links("README.md")}
    assert [page for page in PAGES if not page.endswith("README.md") and page not in linked] == []
