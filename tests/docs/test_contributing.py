"""CONTRIBUTING.md names only what exists, and its map is the one that the import rules enforce."""

import re
import tomllib

from tests.support.manual import PAGES, ROOT, prose

PAGE = "CONTRIBUTING.md"
RUNNER, SERVER = "runner/housecall/", "app/housecall_server/"


def found(path):
    return [place for start in ("", RUNNER, SERVER) if (place := ROOT / start / path).exists()]


def missing_in(section):
    """Its paths that lead nowhere, and its names that none of its Python files has."""
    spans = re.findall(r"`([^`]+)`", section)
    paths = [span for span in spans if re.fullmatch(r"[\w.-]*[/.][\w./-]*", span)]
    code = " ".join(file.read_text() for path in paths for file in found(path) if file.suffix == ".py")
    names = [span for span in spans if span.isidentifier()]
    return [path for path in paths if not found(path)] + [name for name in names if not re.search(rf"\b{name}\b", code)]


def test_every_path_and_name_exists():
    assert missing_in("`engine/gone.py`, `no_such_name` and `execute_run` in `engine/run.py`") == [
        "engine/gone.py",
        "no_such_name",
    ]
    assert [each for section in prose(PAGE).split("\n## ") for each in missing_in(section)] == []


def test_a_name_is_defined_in_the_file_that_it_is_said_to_be_in():
    placed = re.findall(r"`(\w+)`,?\s+in\s+`([\w/]+\.py)`", prose(PAGE))
    assert len(placed) > 10
    for name, path in placed:
        defines = re.compile(rf"^(async def |def |class )?{name}\b", re.M)
        assert any(defines.search(file.read_text()) for file in found(path)), f"{name} is not in {path}"


def test_every_make_target_exists():
    named = set(re.findall(r"`make (\w+)", prose(PAGE)))
    assert "quick" in named and named <= set(re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.M))


def test_the_map_has_the_layers_of_the_import_rules_in_their_order():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = {each["containers"][0]: each["layers"] for each in contracts if each["type"] == "layers"}
    for folder in (RUNNER, SERVER):
        _, _, *rows = PAGES[PAGE].partition(f"| `{folder}` |")[2].partition("\n\n")[0].splitlines()
        shown = [set(re.findall(r"`(\w+)", row.split("|")[1])) for row in rows]
        assert shown == [set(re.findall(r"\w+", layer)) for layer in layers[folder.split("/")[1]]]
