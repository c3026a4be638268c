"""`housecall compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument

from housecall.cli import options
from housecall.cli.connected import connected
from housecall.cli.output.console import print_result
from housecall.errors import HousecallError, UsageError

if TYPE_CHECKING:
    from housecall.client.server import Server
    from housecall.protocol.results.comparison import Comparison

_HELP = "A run's id or URL, its suite's name, a part of an id or a name, or a JSON report of one run."


def compare(
    base: Annotated[str, Argument(metavar="BASE_RUN", help=_HELP)],
    new: Annotated[str, Argument(metavar="NEW_RUN", help=_HELP)],
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every case that changed.")] = False,
    as_json: options.Json = False,
) -> None:
    """Say whether the new run is better or worse than the base.

    Only the cases that they share count. Exits with 0 whatever the verdict, and with 3 if they share none.
    To gate on it, use: run --baseline
    """
    from housecall.reports.terminal import comparison_report

    files = [Path(reference) for reference in (base, new) if reference.lower().endswith(".json")]
    if len(files) == 1:
        raise UsageError("Compare two runs, or two reports. To save a run as one: housecall runs show RUN --json")
    comparison = _of_reports(*files) if files else connected(lambda server: _of_runs(server, base, new))
    print_result(comparison, comparison_report(comparison, verbose=verbose), as_json)
    if not comparison.shared:
        raise HousecallError("The runs share no scored case, so there is no verdict. Compare runs of one suite.")


async def _of_runs(server: "Server", base: str, new: str) -> "Comparison":
    from housecall.client.runs import find_run, run_path
    from housecall.protocol.results.comparison import Comparison

    base_run, new_run = await find_run(server, base), await find_run(server, new)
    return await server.get(run_path(new_run.id, f"/compare/{base_run.id}"), Comparison)


def _of_reports(*paths: Path) -> "Comparison":
    from housecall.device.submission import read_report
    from housecall.stats import comparison

    sides = []
    for path in paths:
        first, *others = read_report(path).runs
        if others:
            raise UsageError(f"{path} holds several runs. Save one of them with: housecall runs show RUN --json")
        sides.append(comparison.ComparedRun(str(path), first.cases, first.judge))
    return comparison.compare(*sides)
