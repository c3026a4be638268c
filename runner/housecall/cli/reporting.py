"""Fetch ended runs from the server, and give their reports."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.text import Text

from housecall.cli.console import command_name, emit, show
from housecall.device.runs import ResultPages, first_results, result_pages
from housecall.device.server import Server
from housecall.errors import HousecallError, UsageError
from housecall.protocol.runs import Run
from housecall.protocol.sessions import ClaimProblem
from housecall.reports.json_report import REPORT_START, run_json, session_json
from housecall.reports.tables import run_table
from housecall.reports.terminal import run_report

# Enough to see which errors repeat. The report shows the first ten that differ.
_FETCHED_OF_EACH_OUTCOME = 100


@dataclass(frozen=True)
class Outputs:
    json: bool = False
    file: Path | None = None
    verbose: bool = False

    def check(self) -> None:
        """Before the run, which would otherwise end with nowhere to put its report."""
        if self.file is None:
            return
        nearest = next(path for path in (self.file, *self.file.absolute().parents) if path.exists())
        if self.file.is_dir() or not os.access(nearest, os.W_OK) or (nearest != self.file and not nearest.is_dir()):
            raise UsageError(f"--output: cannot write {self.file}. Name a file in a folder that you may write to.")
        with suppress(OSError):
            if self.file.is_file() and not self.file.is_symlink():
                _clear_the_way(self.file)


def _clear_the_way(file: Path) -> None:
    """An earlier report must not be read as this run's, and a suite must not be lost to a slip of the hand."""
    with file.open("rb") as earlier:
        start = earlier.read(2**16)
    if start.startswith(REPORT_START.encode()):
        file.unlink()
    elif re.search(rb'\b(cases|targets?|input)"?\s*:', start) and b'"session_id"' not in start:
        raise UsageError(f"--output: {file} looks like a suite or its cases, which would be lost. Name another file.")


async def report_session(server: Server, session_id: str, runs: Sequence[Run], code: int, outputs: Outputs) -> None:
    await give_reports(partial(result_pages, server), session_id, runs, code, outputs)


async def give_reports(
    pages: ResultPages,
    session_id: str,
    runs: Sequence[Run],
    code: int,
    outputs: Outputs,
    problems: Sequence[ClaimProblem] = (),
) -> None:
    for run in runs:
        show([Text()], stderr=True)
        await _show_run(pages, run, verbose=outputs.verbose, stderr=outputs.json)
    if len(runs) > 1:
        show([Text(), *run_table(runs)], stderr=outputs.json)
    if not (outputs.json or outputs.file):
        return
    try:
        with ExitStack() as stack:
            writers = [emit] if outputs.json else []
            if outputs.file:
                outputs.file.parent.mkdir(parents=True, exist_ok=True)
                writers.append(stack.enter_context(outputs.file.open("w", encoding="ascii")).write)  # type: ignore[arg-type]
            async for piece in session_json(session_id, code, runs, pages, problems):
                for write in writers:
                    write(piece)
            for write in writers:
                write("\n")
    except OSError as error:
        raise HousecallError(
            f"Cannot write the report: {error.strerror}. The run is stored; "
            f"get it with: {command_name()} runs show {runs[0].id} --json"
        ) from None


async def show_run(server: Server, run: Run, *, verbose: bool, stderr: bool = False) -> None:
    await _show_run(partial(result_pages, server), run, verbose=verbose, stderr=stderr)


async def _show_run(pages: ResultPages, run: Run, *, verbose: bool, stderr: bool) -> None:
    summary = run.summary
    wanted = {"pass": summary.passed * verbose, "fail": summary.failed, "error": summary.errors}
    results = []
    for outcome, total in (wanted | {"unscored": summary.unscored}).items():
        if total:
            results += await first_results(pages, run.id, outcome, None if verbose else _FETCHED_OF_EACH_OUTCOME)
    if run.error and not verbose:
        # The trials that never ran only repeat the run's own error.
        results = [result for result in results if result.attempt is not None]
    show(run_report(run, results, verbose=verbose, command=command_name()), stderr=stderr)


async def emit_run(server: Server, run: Run) -> None:
    async for piece in run_json(run, partial(result_pages, server)):
        emit(piece)
    emit("\n")
