"""`housecall demo`."""

from typing import Annotated

from typer import Option


def demo(
    exit_after: Annotated[bool, Option("--exit", help="End after the run, as without a terminal.")] = False,
) -> None:
    """Test an example agent that has a flaw. Needs no key."""
    import asyncio
    import sys

    from housecall.cli.tour import tour

    asyncio.run(tour(stay=not exit_after and sys.stdin.isatty() and sys.stdout.isatty()))
