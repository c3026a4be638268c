"""Any module can be the first that a process imports.

That holds when the imports that run as modules load form no cycle. Reading them takes a second, while a new
interpreter for each module would take minutes.
"""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name

import pytest

from tests.support.manual import ROOT

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def imported_on_load(node):
    """The dotted names, apart from those in functions and those for type checkers."""
    match node:
        case ast.Import():
            yield from (alias.name for alias in node.names)
        case ast.ImportFrom():
            start = "." * node.level + (f"{node.module}." if node.module else "")
            yield from (start + alias.name for alias in node.names)
        case ast.If() if ast.unparse(node.test).split(".")[-1] == "TYPE_CHECKING":
            yield from imported_on_load(ast.Module(node.orelse))
        case ast.stmt() | ast.Module() | ast.ExceptHandler() if not isinstance(node, FUNCTIONS):
            for child in ast.iter_child_nodes(node):
                yield from imported_on_load(child)


def needs(module, sources):
    """The modules that importing it loads or reads from. The packages around it have begun to load before it."""
    is_package = any(other.startswith(f"{module}.") for other in sources)
    for name in imported_on_load(ast.parse(sources[module])):
        parts = resolve_name(name, module if is_package else module.rpartition(".")[0]).split(".")
        path = [prefix for end in range(len(parts)) if (prefix := ".".join(parts[: end + 1])) in sources]
        yield from (package for package in path[:-1] if not f"{module}.".startswith(f"{package}."))
        yield from path[-1:]


def cycle_in(sources):
    try:
        TopologicalSorter({module: set(needs(module, sources)) for module in sources}).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_no_modules_import_each_other_as_they_load():
    sources = {
        ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): file.read_bytes()
        for package in (ROOT / "runner/housecall", ROOT / "app/housecall_server")
        for file in package.rglob("*.py")
    }
    assert len(sources) > 300
    assert cycle_in(sources) is None


@pytest.mark.parametrize(
    ("sources", "found"),
    [
        ({"a": "from b import x", "b": "try:\n import a\nexcept OSError: pass"}, True),
        ({"a": "import b.c", "b": "from a import x", "b.c": ""}, True),
        ({"a": "from a.b import x", "a.b": "from . import y"}, True),
        ({"a": "from a.b import x", "a.b": "from a import c", "a.c": ""}, False),
        ({"a": "import b", "b": "def later():\n import a\nif TYPE_CHECKING:\n import a"}, False),
    ],
)
def test_a_cycle_would_be_found(sources, found):
    assert bool(cycle_in(sources)) == found
