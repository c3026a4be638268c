"""`housecall serve`."""

import os
from typing import Annotated

from typer import Option


def serve(
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", min=0, max=65535, metavar="PORT", help="0 takes a free one.")] = 8321,
) -> None:
    """Run the control plane. Migrates its database on start."""
    from housecall.cli.console import command_name, say
    from housecall.device import local_server
    from housecall.home import find_home

    home = find_home()

    def ready(url: str, first_admin_link: str | None) -> None:
        if os.environ.get("HOUSECALL_LOG_FORMAT", "").lower() == "json":
            return  # the server logs that it is up, and the link is a secret that no log should keep
        say(f"Housecall is serving on {url} (home: {home}).", "green")
        say(f"Commands on this machine now use it. For others, make a key with: {command_name()} admin create-key")
        if first_admin_link:
            say("Nobody has an account yet. To create the first admin, open this link within a day. It works once:")
            say(first_admin_link, "bold")

    local_server.serve(home, host, port, ready)
