"""Makes links to the dashboard, and opens them in the user's browser."""

import asyncio
import os
import sys
import threading
from urllib.parse import quote, urlencode

from housecall.cli.output.console import say
from housecall.client.server import Server
from housecall.protocol.text import printable
from housecall.system.signals import STOPS, handling

# Too low, and a command ends before its browser has started. Some browsers return only when they are closed.
_LAUNCH_SECONDS = 1


def run_page(run_id: str) -> str:
    return f"/runs/{quote(run_id, safe='')}"


async def signed_in_link(server: Server, path: str) -> str:
    """A one-time link that signs the browser in, with the rights of this connection's key."""
    from housecall.protocol.wire.people import ViewLink

    link = printable((await server.post("/view-links", None, ViewLink)).url)
    return link if path == "/" else f"{link}?{urlencode({'next': path}, safe='/')}"


def open_browser(link: str) -> bool:
    """Open the link. Returns False if there is no browser to open it in."""
    import webbrowser

    # Without a display, `webbrowser` would start a text browser in this terminal.
    has_display = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if not (has_display and link.startswith(("http://", "https://"))):
        return False
    launch = threading.Thread(target=webbrowser.open, args=(link,), daemon=True)
    launch.start()
    launch.join(_LAUNCH_SECONDS)
    return True


async def keep_serving(message: str) -> None:
    """Print the message, and wait for Ctrl-C or SIGTERM. Either is a normal end for such a command."""
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()
    with handling(STOPS, lambda *_: loop.call_soon_threadsafe(stopped.set)):
        say(message)
        await stopped.wait()
