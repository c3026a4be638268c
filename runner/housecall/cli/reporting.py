"""Fetch ended runs from the server, and give their reports."""

from collections.abc import Sequence
from functools import partial

from rich.text import Text

from housecall.cli.console import command_name, emit, show
from housecall.cli.outputs import Outputs
from housecall.device.runs import ResultPages, get_leaderboards, result_pages
from housecall.device.server import Server
from housecall.protocol.comparison import Leaderboard
from housecall.protocol.runs import Run
from housecall.protocol.sessions import ClaimProblem
from housecall.reports.json_report import run_json
from housecall.reports.overview import Overview
from housecall.reports.tables import run_table
from housecall.reports.terminal import run_report
from housecall.reports.terminal_comparison import leaderboard_report
from housecall.reports.trials import first_trials, totals

# Enough to see which errors repeat. The report shows the first ten that differ.
_FETCHED_OF_EACH_OUTCOME = 100


async def report_session(server: Server, session_id: str, runs: Sequence[Run], code: int, outputs: Outputs) -> None:
    await give_reports(
        partial(result_pages, server), session_id, runs, code, outputs, boards=await get_leaderboards(server, runs)
    )


async def give_reports(
    pages: ResultPages,
    session_id: str,
    runs: Sequence[Run],
    code: int,
    outputs: Outputs,
    problems: Sequence[ClaimProblem] = (),
    boards: Sequence[Leaderboard] = (),
    hint: str = "",
) -> None:
    """A `hint` goes to stderr. The leaderboards come after it, so that they end the run."""
    for run in runs:
        show([Text()], stderr=True)
        await _show_run(pages, run, verbose=outputs.verbose, stderr=outputs.takes_stdout)
    if len(runs) > 1:
        show([Text(), *run_table(runs)], stderr=outputs.takes_stdout)
    if hint:
        show([Text(hint, "dim")], stderr=True)
    for board in boards:
        show([Text(), *leaderboard_report(board)], stderr=outputs.takes_stdout)
    await outputs.write(Overview(session_id, code, runs, problems, boards), pages)


async def show_run(server: Server, run: Run, *, verbose: bool, stderr: bool = False) -> None:
    await _show_run(partial(result_pages, server), run, verbose=verbose, stderr=stderr)


async def _show_run(pages: ResultPages, run: Run, *, verbose: bool, stderr: bool) -> None:
    wanted = [state for state in totals(run.summary) if verbose or state not in ("pass", "skipped")]
    most = None if verbose else _FETCHED_OF_EACH_OUTCOME
    results = [result for state in wanted async for result in first_trials(pages, run, state, most)]
    if run.error and not verbose:
        # The trials that never ran only repeat the run's own error.
        results = [result for result in results if result.attempt is not None]
    show(run_report(run, results, verbose=verbose, command=command_name()), stderr=stderr)


async def emit_run(server: Server, run: Run) -> None:
    async for piece in run_json(run, partial(result_pages, server)):
        emit(piece)
    emit("\n")
