"""The commands that set a project up and check it: init, doctor, validate, schema, demo and cache."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, Typer

from housecall.cli import options
from housecall.cli.output.console import print_json, print_result, say, show, warn
from housecall.cli.prompts import agent_chooser
from housecall.errors import UsageError


def init(
    target: options.Target = None,
    app: Annotated[
        str | None, Option(metavar="NAME", help="Which of the server's apps, graphs or endpoints, if it has several.")
    ] = None,
    path: options.Project = None,
    force: Annotated[bool, Option("--force", help="Replace the suite that is there.")] = False,
    headless: Annotated[bool, Option("--headless", help="Never ask anything, as without a terminal.")] = False,
) -> None:
    """Write a working suite for the agent in this project.

    Start the agent first, from the project's folder, or name it with --target.
    """
    import asyncio

    from housecall.cli.setup.first_suite import write_first_suite

    asyncio.run(
        write_first_suite(options.project_folder(path), target, app, agent_chooser(headless=headless), force=force)
    )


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

    from housecall.cli.setup.doctor import check_setup, findings_json, findings_lines, problems_in

    findings = asyncio.run(check_setup(options.project_folder(path), suite, target, os.environ))
    print_result(findings_json(findings), findings_lines(findings), as_json)
    raise typer.Exit(1 if problems_in(findings) else 0)


def validate(
    path: Annotated[
        Path | None,
        Argument(metavar="PATH", help="A suite, a case file, a gym file or a skill. Default: housecall.yaml."),
    ] = None,
    target: options.Target = None,
    judge: options.Judge = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    column: options.Column = None,
    as_json: options.Json = False,
    project: options.Project = None,
) -> None:
    """Load a suite and say what it holds. Runs nothing."""
    from housecall.behaviors.planning import model_calls
    from housecall.cli.output.suites import suite_json, suite_line
    from housecall.protocol.suite.built_in_behaviors import description_of
    from housecall.reports.terminal import plain
    from housecall.suites.overrides import Overrides
    from housecall.suites.project import PROJECT_FILE, load_project, with_named_targets
    from housecall.suites.readers import load_suites
    from housecall.targets.templates import require_case_values

    judges = options.read_judges(judge)
    overrides = Overrides(
        target=target, judge=judges, sheet=sheet, header=header, encoding=encoding, columns=tuple(column or ())
    )
    folder = options.project_folder(project)
    if path is None:
        if not load_project(folder).is_suite:
            raise UsageError(f"There is no {PROJECT_FILE} with cases here. Name a suite, as in: validate suite.yaml")
        path = (project or Path()) / PROJECT_FILE
    suites = [with_named_targets(suite, folder) for suite in load_suites([path], overrides, folder)]
    runs = [run for suite in suites for run in suite.runs]
    for run in runs:
        require_case_values(run.target.templates(), run.inline_cases)
    warn(dict.fromkeys(warning for suite in suites for warning in suite.warnings))
    if as_json:
        name = ", ".join(dict.fromkeys(suite.name for suite in suites))
        print_json(suite_json(name, runs))
    else:
        show([suite_line(str(path), runs)])
        if behavior := runs[0].behavior:
            calls = sum(model_calls(behavior.prompts, behavior.scenarios, behavior.max_turns).values())
            show([plain(f"{description_of(behavior)}\n\nA first run takes about {calls:,} model calls.")])


def schema() -> None:
    """Print the JSON Schema of a suite file, for an editor."""
    from housecall.suites.editor_schema import suite_schema

    print_json(suite_schema())


def demo(
    exit_after: Annotated[bool, Option("--exit", help="End after the run, as without a terminal.")] = False,
) -> None:
    """Test an example agent that has a flaw. Needs no key."""
    import asyncio
    import sys

    from housecall.cli.setup.demo import run_demo

    asyncio.run(run_demo(stay=not exit_after and sys.stdin.isatty() and sys.stdout.isatty()))


cache = Typer(help="The results that this machine keeps for suites with a cache.", no_args_is_help=True)


@cache.command()
def clear() -> None:
    """Forget every cached result. Stored runs stay as they are."""
    from housecall.engine.cache import cache_folder
    from housecall.system.files import find_home, remove_tree
    from housecall.wording.runs import count

    folder = cache_folder(find_home())
    held = sum(1 for _ in folder.glob("*"))
    remove_tree(folder)
    say(f"Cleared {count(held, 'cached result')}.")
