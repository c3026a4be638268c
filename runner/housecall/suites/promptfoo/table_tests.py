"""The rows of a promptfoo CSV or xlsx file, as the tests that they abbreviate."""

import re
from pathlib import Path
from typing import Any

from housecall.suites.document import Document, Place
from housecall.suites.files import TextFile, read_bytes
from housecall.suites.problems import quote
from housecall.suites.promptfoo.assertions import CONVERTERS
from housecall.suites.promptfoo.source import Files, NoCounterpart, Node
from housecall.suites.tables.reader import TableError, read_table, sheet_names

# A cell that begins with none of promptfoo's types is an answer to equal, so the others must be known too.
_OTHER_TYPES = (
    r"agent-rubric|answer-relevance|bleu|classifier|contains-(?:html|json|sql|xml)|conversation-relevance|cost"
    r"|context-(?:faithfulness|recall|relevance)|finish-reason|g-eval|gleu|guardrails|is-(?:html|refusal|sql|xml)"
    r"|is-valid-[a-z-]+-call|javascript|latency|levenshtein|meteor|moderation|perplexity(?:-score)?|pi|python"
    r"|rouge-[lns]|ruby|search-rubric|similar|skill-used|tool-call-f1|trace-[a-z-]+|trajectory:[a-z-]+|webhook"
)
_ASSERTION = re.compile(
    rf"(?P<type>(?:not-)?(?:{'|'.join(CONVERTERS)}|{_OTHER_TYPES}))(?:\((?P<threshold>\d+(?:\.\d+)?)\))?(?::(?P<value>.*))?",
    re.DOTALL,
)
_SHORT_FORMS = {"fn:": "javascript:", "eval:": "javascript:", "grade:": "llm-rubric:"}
_THRESHOLD_COLUMN = re.compile(r"__config:__expected(\d*):threshold")
_NUMBER = re.compile(r"\d+(\.\d*)?|\.\d+")


def table_tests(path: Path, sheet: str | None, files: Files) -> Node:
    """As in promptfoo, `sheet` is a name or a number from 1, and by default the first."""
    data = read_bytes(path)
    try:
        names = sheet_names(data, str(path))
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        table = read_table(data, str(path), numbered.get(sheet or "1", sheet))
    except TableError as error:
        raise NoCounterpart(str(error)) from None
    if any("above the header" in warning for warning in table.warnings):
        cause = f"the rows of {quote(path.name)} above row {table.header_number} would be lost"
        raise NoCounterpart(f'{cause}. Put the header first, and give it a column "__expected".')
    files.count(len(data), table.warnings)
    tests = [_test(dict(zip(table.header, row.cells, strict=True))) for row in table.rows]
    places = Place(table.header_number, {index: Place(row.number) for index, row in enumerate(table.rows)})
    return Node(Document(TextFile(path, "", len(data)), tests, lambda: places), tests)


def _test(row: dict[str, str]) -> dict[str, Any]:
    assertions = [
        _assertion(cell.strip()) for name, cell in row.items() if name.startswith("__expected") and cell.strip()
    ]
    test: dict[str, Any] = {"vars": {}, "options": {}, "metadata": {}, "assert": assertions}
    for name, cell in row.items():
        if not name.startswith("__"):
            test["vars"][name] = cell
        elif name.startswith("__expected") or not cell.strip():
            continue
        elif name in ("__prefix", "__suffix"):
            test["options"][name[2:]] = cell
        elif name.startswith("__metadata:"):
            items = [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", cell)]
            test["metadata"][name.partition(":")[2].removesuffix("[]")] = items if name.endswith("[]") else cell
        elif name == "__metric":
            for assertion in assertions:
                assertion["metric"] = cell
        elif (found := _THRESHOLD_COLUMN.fullmatch(name)) and 0 < (number := int(found[1][:9] or 1)) <= len(assertions):
            assertions[number - 1]["threshold"] = _number(cell)
        elif name in ("__description", "__threshold"):
            test[name[2:]] = cell if name == "__description" else _number(cell)
        else:
            test[name] = cell
    return test


def _number(cell: str) -> float | str:
    return float(cell) if _NUMBER.fullmatch(cell.strip()) else cell


def _assertion(cell: str) -> dict[str, Any]:
    for short, long in _SHORT_FORMS.items():
        cell = long + cell.removeprefix(short) if cell.startswith(short) else cell
    if not (found := _ASSERTION.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    assertion: dict[str, Any] = {"type": found["type"], "value": found["value"] and found["value"].strip()}
    return assertion | ({"threshold": float(found["threshold"])} if found["threshold"] else {})
