"""A table's rows and a person's criteria as a suite. Each fault names its row. This blocks: call it on a thread."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, ValidationError

from housecall.protocol.base import Name, WireModel
from housecall.protocol.limits import MAX_NAME_CHARS
from housecall.protocol.suite.cases import Case
from housecall.protocol.suite.spec import Suite
from housecall.protocol.suite.targets import NamedTarget
from housecall.tables.columns import Columns, cases_of, with_cases_only
from housecall.tables.reader import Table
from housecall_server.errors import Invalid
from housecall_server.spreadsheets.tables import Layout, Received, Shelf, open_table, plain, plain_errors
from housecall_server.web.bodies import describe_faults, quoted

SAMPLE_ROWS = 5
PARTS = ("input", "expected", "id", "tags")

Comparison = Literal["none", "correct", "contains", "equals"]
DEFAULT_COMPARISON: Comparison = "correct"


class Grading(WireModel):
    """`compare` is the type of the check that a row gets if it has an expected answer.

    `compared` is the column of expected answers for which that was chosen, if there was one.
    """

    criteria: Annotated[list[str], Field(max_length=100)] = []
    compare: Comparison = "none"
    compared: str | None = None
    judge: Name | None = None

    def for_columns(self, columns: Columns) -> "Grading":
        """Expected answers are compared, unless a person chose otherwise for this very column."""
        if self.compare == "none" and columns.expected not in (None, self.compared):
            return self.model_copy(update={"compare": DEFAULT_COMPARISON})
        return self

    @property
    def needs_judge(self) -> bool:
        return bool(self.criteria) or self.compare == "correct"


class RunRows(WireModel):
    """What a run's download starts from: each of its rows as it was uploaded, under the id of its case."""

    header: list[str]
    rows: dict[str, list[str]]
    criteria: list[str]
    compare: Comparison = "none"


class Prepared(NamedTuple):
    suite: Suite
    rows_sha256: str
    warnings: list[str]  # about how the file was read


def choose_columns(table: Table, places: Mapping[str, int]) -> Columns:
    """`places` has the place in the header of each part of a case that has a column."""
    return Columns(**{part: table.header[place] for part, place in places.items()})


def case_rows(table: Table, columns: Columns) -> Table:
    with plain_errors(table.filename):
        table = with_cases_only(table, columns)
    table.warnings = [plain(warning, table.filename) for warning in table.warnings]
    return table


def read_cases(table: Table, columns: Columns) -> tuple[Table, list[Case]]:
    """The rows that are cases, and the case of each.

    Without an id of its own a case is named for its row, so two rows may ask the same.
    """
    named = [name for _, name in columns if name is not None]
    if table.doubt:
        raise Invalid("Choose the header row, or say that there is none.")
    if columns.input is None:
        raise Invalid("Choose the column that holds the question, which is what the agent is asked.")
    if twice := next((name for name in named if named.count(name) > 1), None):
        raise Invalid(f'The column "{quoted(twice, 60)}" is chosen twice. Choose it for one thing only.')
    table = case_rows(table, columns)
    with plain_errors(table.filename):
        written = cases_of(table, columns)
    cases, first_with_id = [], dict[str, int]()
    for row, fields in zip(table.rows, written, strict=True):
        try:
            case = Case.model_validate({"id": f"row-{row.number}"} | fields)
        except ValidationError as error:
            faults = describe_faults(error.errors(include_url=False, include_input=False, include_context=False))
            raise Invalid(f"Row {row.number} cannot be used. {faults} Choose another column, or none.") from None
        if (first := first_with_id.setdefault(case.id, row.number)) != row.number:
            raise Invalid(
                f'Rows {first} and {row.number} have the same id, "{quoted(case.id, 60)}". '
                "Choose no id column to go by row numbers, or correct the file and upload it again."
            )
        cases.append(case)
    return table, cases


def prepare(shelf: Shelf, file: Received, grading: Grading, target: str, *, sample: bool) -> Prepared:
    """A sample is refused for a fault in any row, so that a good try is followed by a good run."""
    table, cases = read_cases(open_table(shelf, file.layout), file.layout.columns)
    _require_checks(table, cases, grading)
    cases = cases[:SAMPLE_ROWS] if sample else cases
    keys: dict[str, Any] = {"judge": grading.judge} if grading.needs_judge else {}
    if grading.criteria:
        keys["checks"] = [{"type": "criteria", "criteria": grading.criteria}]
    if grading.compare != "none":
        check = {"type": grading.compare} | ({} if grading.compare == "correct" else {"ignore_case": True})
        check |= {"whole": True} if grading.compare == "contains" else {}
        cases = [
            case if case.expected is None else Case.model_validate(case.as_written() | {"checks": [check]})
            for case in cases
        ]
    suite = Suite(name=suite_name(file, file.layout.sheet), target=NamedTarget(name=target), cases=cases, **keys)
    rows = {case.id: row.cells for case, row in zip(cases, table.rows, strict=False)}
    kept = RunRows(header=table.header, rows=rows, criteria=grading.criteria, compare=grading.compare)
    return Prepared(suite, shelf.put(kept.model_dump_json().encode()), table.warnings)


def _require_checks(table: Table, cases: list[Case], grading: Grading) -> None:
    if grading.criteria:
        return
    if grading.compare == "none":
        raise Invalid("Nothing would be checked, so no answer could fail. Write at least one criterion.")
    if bare := [row.number for row, case in zip(table.rows, cases, strict=True) if case.expected is None]:
        others = f" (nor have {len(bare) - 1:,} more)" if len(bare) > 1 else ""
        raise Invalid(
            f"Row {bare[0]} has no expected answer{others}, so it could not fail. "
            "Write a criterion, which every row must meet, or fill the file in and upload it again."
        )


def suite_name(file: Received, sheet: str | None) -> str:
    """The same for a later upload of the file, so that their runs make one trend."""
    which = f" ({sheet})" if len(file.sheets) > 1 else ""
    return " ".join(quoted(PurePath(file.filename).stem + which, MAX_NAME_CHARS).split()) or "spreadsheet"


def with_columns(layout: Layout, table: Table, columns: Columns) -> tuple[Layout, Invalid | None]:
    """The choice is kept also if its rows make no cases, and then comes with the reason."""
    try:
        _, cases = read_cases(table, columns)
    except Invalid as refusal:
        return layout.model_copy(update={"columns": columns, "ready": False, "rows": len(table.rows)}), refusal
    return layout.model_copy(update={"columns": columns, "ready": True, "rows": len(cases)}), None
