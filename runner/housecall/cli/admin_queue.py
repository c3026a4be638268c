"""`housecall admin queue` and the other commands that inspect and steer the team's work, over REST."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument

from housecall.cli import options, runs
from housecall.cli.admin_ending import Keep, Yes, choose_kept, confirm_ending
from housecall.cli.connected import connected
from housecall.cli.parsing import Commands
from housecall.cli.printing import print_done, print_json, print_list

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.text import Text

    from housecall.device.server import Server
    from housecall.protocol.runs import Page

Item = TypeVar("Item", bound="BaseModel")

app = Commands()

DeviceId = Annotated[str, Argument(metavar="DEVICE", help="A device's id or name, or the start of its id.")]


@app.command()
def queue(as_json: options.Json = False) -> None:
    """List the queued runs, next first, and why each waits."""
    from housecall.protocol.admin import QueuedRun
    from housecall.protocol.runs import Page
    from housecall.reports.admin import queue_table

    _list("queue", Page[QueuedRun], queue_table, "No run is queued.", as_json)


@app.command()
def leases(as_json: options.Json = False) -> None:
    """List the leases. Each has its holder, its age and the time that it has left."""
    from housecall.protocol.admin import HeldLease
    from housecall.protocol.runs import Page
    from housecall.reports.admin import lease_table

    _list("leases", Page[HeldLease], lease_table, "No run is leased.", as_json)


@app.command()
def runners(as_json: options.Json = False) -> None:
    """List the runners, and what each offers."""
    from housecall.protocol.admin import KnownRunner
    from housecall.protocol.runs import Page
    from housecall.reports.admin import runner_table

    _list(
        "runners", Page[KnownRunner], runner_table, "No runner is registered. Start one with: housecall runner", as_json
    )


@app.command()
def devices(as_json: options.Json = False) -> None:
    """List the devices, and whose they are."""
    from housecall.protocol.admin import KnownDevice
    from housecall.protocol.runs import Page
    from housecall.reports.admin import device_table

    _list("devices", Page[KnownDevice], device_table, "No device is known. Add one with: housecall pair", as_json)


@app.command()
def timeline(run: runs.RunId, as_json: options.Json = False) -> None:
    """Show all that happened to a run, in order."""
    from housecall.cli.console import show
    from housecall.device.runs import find_run
    from housecall.protocol.admin import Timeline
    from housecall.reports.admin import timeline_lines

    async def body(server: "Server") -> Timeline:
        return await server.get(f"/admin/runs/{(await find_run(server, run)).id}/timeline", Timeline)

    found = connected(body)
    if as_json:
        print_json(found)
    else:
        show(timeline_lines(found))


@app.command()
def cancel(run: runs.RunId, as_json: options.Json = False) -> None:
    """Cancel a run. The results that it has stored stay."""
    _steer(run, "cancel", "is cancelled", as_json)


@app.command()
def requeue(run: runs.RunId, as_json: options.Json = False) -> None:
    """Put a running run back in the queue. Its runner loses the lease."""
    _steer(run, "requeue", "went back to the queue, with the results that it had stored", as_json)


@app.command()
def revoke(device: DeviceId, keep: Keep = None, yes: Yes = False, as_json: options.Json = False) -> None:
    """End a device, and the keys and pairings of its machine. Its run goes back to the queue."""
    from housecall.device.inspection import device_path, find_device
    from housecall.protocol.admin import KnownDevice
    from housecall.protocol.people import Credential
    from housecall.protocol.runs import Page

    async def body(server: "Server") -> KnownDevice:
        known = await find_device(server, device)
        found = (await server.get(f"{device_path(known)}/credentials", Page[Credential])).items
        kept = choose_kept(found, keep)
        confirm_ending(f"This revokes {known.name}, and ends its pairing and its runners.", found, kept, yes)
        # A repeat could be refused for the very key that the first request ended.
        return await server.post(f"{device_path(known)}/revoke", {"keep": kept}, KnownDevice, repeatable=False)

    revoked = connected(body)
    print_done(revoked, as_json, f"Device {revoked.id} ({revoked.name}) is revoked.")


def _list(
    name: str, page: "type[Page[Item]]", draw: Callable[[Sequence[Item]], Iterable["Text"]], if_none: str, as_json: bool
) -> None:
    from housecall.device.listing import listed

    print_list(connected(lambda server: listed(server, f"/admin/{name}", page)), draw, as_json, if_none)


def _steer(reference: str, action: str, done: str, as_json: bool) -> None:
    from housecall.device.runs import find_run
    from housecall.protocol.runs import Run

    async def body(server: "Server") -> Run:
        path = f"/admin/runs/{(await find_run(server, reference)).id}/{action}"
        # A second requeue would take away the next attempt's lease.
        return await server.post(path, None, Run, repeatable=action == "cancel")

    run = connected(body)
    print_done(run, as_json, f"Run {run.id} {done}.")
