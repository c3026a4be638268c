"""`housecall doctor`."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from housecall.cli import options
from housecall.cli.printing import print_json


def doctor(
    suite: Annotated[
        Path | None, Argument(metavar="PATH", help="A suite file. Default: housecall.yaml.", show_default=False)
    ] = None,
    target: options.Target = None,
    path: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Say whether evals can run here, and what to do if not.

    Checks the server, the target, the model keys and the interpreter. Calls no agent and no model.
    Exits with 0 if evals can run, and 1 if not.
    """
    import asyncio

    from housecall.cli.checkup import check_up
    from housecall.cli.console import show
    from housecall.reports.checkup import checkup_json, checkup_lines, problems_in

    findings = asyncio.run(check_up(options.project_folder(path), suite, target, os.environ))
    if as_json:
        print_json(checkup_json(findings))
    else:
        show(checkup_lines(findings))
    raise typer.Exit(1 if problems_in(findings) else 0)
