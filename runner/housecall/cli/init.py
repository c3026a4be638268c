"""`housecall init`."""

from typing import Annotated

from typer import Option

from housecall.cli import options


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

    from housecall.cli.asking import asker
    from housecall.cli.first_suite import write_first_suite

    asyncio.run(write_first_suite(options.project_folder(path), target, app, asker(headless=headless), force=force))
