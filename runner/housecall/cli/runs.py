"""`housecall runs …`."""

import json
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from housecall.cli import options
from housecall.cli.connected import connected

if TYPE_CHECKING:
    from housecall.device.server import Server

app = typer.Typer(help="List, show, watch and cancel runs.", no_args_is_help=True, rich_markup_mode=None)

RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, or its first characters.")]
RunIdOrNewest = Annotated[
    str | None, Argument(metavar="[RUN]", help="A run's id, or its first characters. Default: the newest.")
]


@app.command("list")
def list_(
    status: Annotated[
        Literal["queued", "running", "completed", "failed", "cancelled"] | None, Option(help="Only these runs.")
    ] = None,
    suite: Annotated[str | None, Option(metavar="NAME", help="Only this suite's runs.")] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="How many to show.")] = 20,
    as_json: options.Json = False,
) -> None:
    """List runs, newest first."""
    from housecall.cli.console import emit, say, show
    from housecall.device.runs import list_runs
    from housecall.reports.tables import run_table

    runs = connected(lambda server: list_runs(server, limit, status=status, suite=suite))
    if as_json:
        emit(json.dumps([run.model_dump(mode="json") for run in runs], indent=2) + "\n")
    elif runs:
        show(run_table(runs))
    else:
        say("No run matches." if status or suite else "No runs yet. Start one with: housecall run suite.yaml")


@app.command()
def show(run: RunIdOrNewest = None, verbose: options.Verbose = False, as_json: options.Json = False) -> None:
    """Show a run: what failed and why, and its verdict."""
    from housecall.cli.reporting import emit_run, show_run
    from housecall.device.runs import find_run

    async def body(server: "Server") -> None:
        found = await find_run(server, run)
        await (emit_run(server, found) if as_json else show_run(server, found, verbose=verbose))

    connected(body)


@app.command()
def watch(run: RunIdOrNewest = None, verbose: options.Verbose = False, as_json: options.Json = False) -> None:
    """Follow a run to its end, and exit as `housecall run` would."""
    from housecall.cli.reporting import emit_run, show_run
    from housecall.cli.watching import watch_run
    from housecall.device.runs import find_run
    from housecall.stats.gate import exit_code

    async def body(server: "Server") -> int:
        ended = await watch_run(server, await find_run(server, run), verbose=verbose)
        await (emit_run(server, ended) if as_json else show_run(server, ended, verbose=verbose))
        return exit_code([ended.gate])

    raise typer.Exit(connected(body))


@app.command()
def cancel(run: RunId, as_json: options.Json = False) -> None:
    """Cancel a run. The results that it has stored stay."""
    from housecall.cli.console import emit, say
    from housecall.device.runs import find_run, run_path
    from housecall.protocol.runs import Run

    async def body(server: "Server") -> Run:
        return await server.post(run_path((await find_run(server, run)).id, "/cancel"), None, Run)

    cancelled = connected(body)
    if as_json:
        emit(json.dumps(cancelled.model_dump(mode="json"), indent=2) + "\n")
    else:
        say(f"Run {cancelled.id} is cancelled.")
