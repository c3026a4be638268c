"""The demo: start the example agent, test it, and say what to try next."""

import asyncio
import os
import shlex
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from rich.text import Text

from housecall import demo
from housecall.cli import browsing
from housecall.cli.console import command_name, say, show
from housecall.cli.local import conduct
from housecall.cli.outputs import Outputs
from housecall.cli.progress import Progress
from housecall.cli.tour_history import run_history
from housecall.device import local_run
from housecall.device.connect import connect
from housecall.errors import HousecallError
from housecall.home import find_home, private_folder
from housecall.processes.child import start_child
from housecall.protocol.default_model import DEFAULT_MODEL
from housecall.reports.terminal import plain
from housecall.suites.load import Overrides
from housecall.waiting import any_of

_EXAMPLE = Path(demo.__file__).parent
_GATE_FAILED = 1
_PARTS = {
    "suite.yaml": "First, a suite that spells out its cases and checks.",
    "behavior.yaml": (
        "Now a behavior: one sentence, from which a model writes the cases, plays the customer and judges.\n"
        "Here that model is scripted: its replies are canned, so this shows the method and not a model's judgment."
    ),
}


async def tour(*, stay: bool) -> None:
    home = find_home()
    # The demo belongs on this machine, whichever server the shell points at.
    env = {name: value for name, value in os.environ.items() if name not in ("HOUSECALL_URL", "HOUSECALL_API_KEY")}
    copy = _copy_example(private_folder(home / "demo"))
    async with _serving("agent") as url, _serving("model") as model_url:
        env["SCRIPTED_BASE_URL"] = model_url
        say(f"Started a shop's support agent on {url}. It follows rules, so no model or key is needed.")
        orders = {
            "suite.yaml": await run_history(private_folder(copy / "versions"), home, env),
            "behavior.yaml": local_run.Order(copy, [_EXAMPLE / "behavior.yaml"], Overrides(target=url)),
        }
        for file, heading in _PARTS.items():
            show([Text(), Text(heading, "bold")])
            progress = Progress()
            async with local_run.start(orders[file], home, env, progress) as session:
                if await conduct(session, progress, Outputs(), names_view=False) != _GATE_FAILED:
                    raise HousecallError("The demo did not find the example agent's flaw. The lines above say why.")
        show(_next_steps(copy))
        if stay:
            async with connect(home, env) as server:
                link = await browsing.signed_in_link(server, "/")
                opening = "Opening the dashboard" if browsing.open_browser(link) else "Open the dashboard"
                say(f"\n{opening} (the link works once): {link}", "bold")
                await browsing.keep_serving(f"The agent and the server ({server.url}) stay up until you press Ctrl-C.")


def _copy_example(folder: Path) -> Path:
    """A copy to play with. One that is there already may have been edited, and is left alone."""
    for name in ("agent.py", *_PARTS):
        if not (folder / name).exists():
            shutil.copyfile(_EXAMPLE / name, folder / name)
    return folder


@asynccontextmanager
async def _serving(name: str) -> AsyncIterator[str]:
    """Start the example agent or the scripted model, and give its address."""
    printed, listening = bytearray(), asyncio.Event()

    def read(chunk: bytes) -> None:
        printed.extend(chunk)
        if b"\n" in printed:
            listening.set()

    command = [sys.executable, "-I", str(_EXAMPLE / f"{name}.py"), "0"]
    async with start_child(command, cwd=_EXAMPLE, env=os.environ, on_stdout=read) as child:
        await any_of(listening.wait(), child.wait())
        if not listening.is_set():
            raise HousecallError(f"The example {name} did not start:\n{child.last_lines()}")
        yield printed.decode().split()[-1]


def _next_steps(copy: Path) -> list[Text]:
    housecall = command_name()
    return [
        Text(),
        Text("Both caught the agent's flaw: it refunds an old order for anyone who mentions a manager.", "bold"),
        Text(),
        Text("Try next:"),
        plain(f"  1. Mend may_refund in {copy / 'agent.py'}, and test it again:"),
        plain(f"       {housecall} run {shlex.quote(str(copy / 'suite.yaml'))}", "cyan"),
        Text("  2. See the trend, the regression and every trial in the dashboard:"),
        plain(f"       {housecall} view", "cyan"),
        Text("  3. With a key, let a real model write and judge the behavior's cases:"),
        plain(f"       {housecall} run {shlex.quote(str(copy / 'behavior.yaml'))} --judge {DEFAULT_MODEL}", "cyan"),
        Text("  4. Copy a suite into your project, make it your own, and point it at your agent:"),
        plain(f"       {housecall} run suite.yaml --target http://127.0.0.1:8000/chat", "cyan"),
    ]
