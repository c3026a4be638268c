"""The matrix of one suite's runs by their cases, read from their results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from housecall.protocol.results import TrialResult
from housecall.protocol.runs import Run
from housecall.reports.trials import Pages
from housecall.stats.states import State, badness, state_of

_ROWS = 500
_CELLS = 5_000
_PAGE = 200


class Worst(NamedTuple):
    """What a cell keeps of its worst trial."""

    badness: tuple[int, float, int]
    repeat: int
    state: State
    cached: bool
    seconds: float | None
    turns: int
    tool_calls: int


@dataclass
class Cell:
    worst: Worst
    passed: int = 0
    tried: int = 0


@dataclass
class Matrix:
    """`rows` has each case's cells by run id. It is `cut` if there are more cases."""

    runs: Sequence[Run]
    rows: dict[str, dict[str, Cell]] = field(default_factory=dict)
    cut: bool = False


def rivals(runs: Sequence[Run]) -> list[list[Run]]:
    """The runs of each suite that has several."""
    by_suite: dict[str, list[Run]] = {}
    for run in runs:
        by_suite.setdefault(run.suite, []).append(run)
    return [together for together in by_suite.values() if len(together) > 1]


async def read_matrix(runs: Sequence[Run], pages: Pages) -> Matrix:
    matrix = Matrix(runs)
    for run in runs:
        await _read_column(matrix, run, pages, min(_ROWS, max(_CELLS // len(runs), 1)))
    return matrix


async def _read_column(matrix: Matrix, run: Run, pages: Pages, most_rows: int) -> None:
    filled = 0
    async for page in pages(run.id, _PAGE):
        for item in page:
            if item["case_id"] not in matrix.rows and len(matrix.rows) >= most_rows:
                matrix.cut = True
                # A case's repeats are neighbours, so no row has any still to come.
                if filled == most_rows:
                    return
                continue
            result = TrialResult.model_validate(item)
            row, trial = matrix.rows.setdefault(result.case_id, {}), _kept(result)
            filled += run.id not in row
            cell = row.setdefault(run.id, Cell(trial))
            cell.worst = min(cell.worst, trial, key=lambda each: each.badness)
            cell.passed += trial.state == "pass"
            cell.tried += trial.state != "skipped"


def _kept(result: TrialResult) -> Worst:
    turns, calls = len(result.transcript), sum(len(exchange.tool_calls) for exchange in result.transcript)
    return Worst(badness(result), result.repeat, state_of(result), result.cached, result.seconds, turns, calls)
