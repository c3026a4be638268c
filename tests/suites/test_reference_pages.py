import re
from pathlib import Path

import pytest

from housecall.behaviors.library import built_in
from housecall.protocol.behaviors import Behavior
from housecall.protocol.cases import Case
from housecall.protocol.checks import AnyCheck
from housecall.protocol.suite import Suite
from housecall.suites.locations import keys_of, kinds_of

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", ["suite-file.md", "checks.md", "behaviors.md", "workspaces.md", "benchmarks.md"])
def test_every_example_loads_without_a_warning(load, write, page):
    write("cases.jsonl", blocks("suite-file.md", "jsonl")[0])
    examples = blocks(page, "yaml")
    assert examples
    for example in examples:
        assert load(example).warnings == []


def test_the_errors_shown_are_the_ones_printed(refusal):
    (shown,) = blocks("suite-file.md", "text")
    suite = "repeats: many\ncases:\n  - input: hi\n    checks:\n      - type: contain\n"
    assert refusal(suite) == shown.strip()


def test_every_key_and_check_has_a_row():
    keys = {*keys_of(Suite), *keys_of(Case)}
    behaviors = [*keys_of(Behavior), *built_in()]
    for page, names in [("suite-file.md", keys), ("checks.md", kinds_of(AnyCheck)[1]), ("behaviors.md", behaviors)]:
        text = (DOCS / page).read_text(encoding="utf-8")
        assert [name for name in names if f"| `{name}`" not in text] == []
