"""`housecall runs export`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from housecall.cli import options
from housecall.cli.connected import connected
from housecall.errors import UsageError

if TYPE_CHECKING:
    from housecall.device.server import Server


def export(
    references: Annotated[
        list[str] | None,
        Argument(metavar="RUN", help="Runs' ids or URLs, or their suites' names. Default: the newest."),
    ] = None,
    as_json: options.Json = False,
    output: options.Output = None,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
    csv: options.Csv = None,
) -> None:
    """Write the reports of stored runs. Exits with 0 whatever their verdict."""
    from housecall.cli.console import say
    from housecall.cli.outputs import Outputs
    from housecall.device.runs import find_run, get_leaderboards, result_pages
    from housecall.protocol.runs import TERMINAL
    from housecall.reports.overview import Overview
    from housecall.stats.gate import exit_code

    outputs = Outputs(as_json, output, junit=junit, markdown=markdown, html=html, csv=csv)
    if not outputs.wanted:
        raise UsageError("Name a report: --json, or a file for --output, --junit, --markdown, --html or --csv.")
    outputs.check()

    async def body(server: "Server") -> None:
        found = [await find_run(server, each) for each in references] if references else [await find_run(server, None)]
        runs = {run.id: run for run in found}
        for run in runs.values():
            if run.status not in TERMINAL:
                say(f"Warning: run {run.id} has not ended, so its report is partial and has no verdict.", "yellow")
        sessions = {
            run.session_id: [each for each in runs.values() if each.session_id == run.session_id] for run in found
        }
        boards = [board for together in sessions.values() for board in await get_leaderboards(server, together)]
        # A leaderboard that ranks other runs too is not this report's.
        ours = [board for board in boards if all(standing.run_id in runs for standing in board.standings)]
        code = exit_code(run.gate for run in found)
        await outputs.write(
            Overview(found[0].session_id, code, [*runs.values()], (), ours), partial(result_pages, server)
        )

    connected(body)
