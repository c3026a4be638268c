"""`housecall generate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from housecall.cli import options
from housecall.errors import UsageError
from housecall.protocol.limits import DEFAULT_MODEL


def generate(
    suite: Annotated[
        Path | None, Argument(metavar="SUITE", help='A suite file with a "behavior".', show_default=False)
    ] = None,
    behavior: Annotated[
        str | None,
        Option(
            metavar="TEXT",
            help="In place of SUITE: a built-in behavior's name, or a sentence.",
            autocompletion=options.complete_behaviors,
        ),
    ] = None,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help=f"Writes the cases, such as {DEFAULT_MODEL}.")
    ] = None,
    prompts: Annotated[int | None, Option(metavar="N", help="Single messages to write.")] = None,
    scenarios: Annotated[int | None, Option(metavar="N", help="Conversations to write.")] = None,
    context: Annotated[str | None, Option(metavar="TEXT", help="What the agent is for, its rules and tools.")] = None,
    regenerate: Annotated[bool, Option("--regenerate", help="Write new cases in place of the stored ones.")] = False,
    output: Annotated[Path | None, Option(metavar="FILE", help="Default: the suite's name, with .cases.yaml.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    path: options.Project = None,
) -> None:
    """Write a behavior's cases as a suite file. Review, edit and commit it. Calls no agent."""
    import asyncio

    from housecall.cli.running.generate import Destination, generate_suite_file
    from housecall.suites.load import load_suite, suite_of_behavior
    from housecall.suites.overrides import Overrides
    from housecall.suites.project import PROJECT_FILE, load_project

    project = options.project_folder(path)
    given = {"model": model, "prompts": prompts, "scenarios": scenarios, "context": context}
    changes = {key: value for key, value in given.items() if value is not None}
    if suite and behavior is not None:
        raise UsageError("Name a suite or give --behavior, not both.")
    if behavior is not None:
        if not model:
            raise UsageError(f"--behavior needs a model to write the cases, as in: --model {DEFAULT_MODEL}")
        loaded = suite_of_behavior(behavior, changes | {"regenerate": regenerate}, project)
    elif suite or load_project(project).is_suite:
        suite = suite or (path or Path()) / PROJECT_FILE
        loaded = load_suite(suite, Overrides(regenerate=regenerate), changes)
        if not loaded.runs[0].behavior:
            raise UsageError(f'{suite} has its cases already. Name a suite with a "behavior", or give --behavior.')
    else:
        raise UsageError(
            "Name a suite, or a behavior as in: "
            f"housecall generate --behavior unfounded-promises --model {DEFAULT_MODEL}"
        )
    destination = Destination.choose(output, suite, loaded, force=force)
    asyncio.run(generate_suite_file(loaded, project, destination))
