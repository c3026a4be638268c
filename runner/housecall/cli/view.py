"""`housecall view`."""

from typing import Annotated

from typer import Argument, Option


def view(
    run: Annotated[
        str | None, Argument(metavar="RUN", help="A run's id or URL, or its suite's name. Default: the home page.")
    ] = None,
    headless: Annotated[bool, Option("--headless", help="Print the link, and open no browser.")] = False,
) -> None:
    """Open the dashboard, signed in. Starts the local server if none is up."""
    from housecall.cli import browsing
    from housecall.cli.connected import connected
    from housecall.cli.console import at_a_terminal, emit, say
    from housecall.device.runs import find_run
    from housecall.device.server import Server

    async def body(server: Server) -> None:
        path = "/" if run is None else browsing.run_page((await find_run(server, run)).id)
        link = await browsing.signed_in_link(server, path)
        if not headless and at_a_terminal() and browsing.open_browser(link):
            say("Opening the dashboard. If no browser appears, use this link. It works once, for five minutes:")
        else:
            say("Open this link to see the dashboard. It works once, for five minutes:")
        emit(f"{link}\n")
        if server.embedded:
            await browsing.keep_serving(f"The dashboard stays up at {server.url} until you press Ctrl-C.")

    connected(body)
