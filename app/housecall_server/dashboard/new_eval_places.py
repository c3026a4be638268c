"""The devices, and their targets, to which a visitor can send an eval right now."""

from typing import NamedTuple

from sqlalchemy import Connection

from housecall_server.auth.keys import Caller
from housecall_server.devices.registry import online_runners
from housecall_server.devices.views import show_device
from housecall_server.errors import Conflict
from housecall_server.leases.matching import takes_runs_of


class Place(NamedTuple):
    """`value` names it in a form. It outlasts a restart of the runner, and no device's id can garble it."""

    device_id: str
    target: str
    name: str
    folder: str | None

    @property
    def value(self) -> str:
        return f"{self.device_id.encode().hex()}.{self.target.encode().hex()}"


def list_places(db: Connection, caller: Caller) -> list[Place]:
    places = []
    for runner in online_runners(db, caller.team_id):
        if takes_runs_of(runner, caller.user_id):
            device = show_device(db, caller.team_id, runner.device_id)
            places += [Place(device.id, target, device.name, device.project_path) for target in runner.targets]
    return sorted(places, key=lambda place: (place.name, place.device_id, place.target))


def read_place(db: Connection, caller: Caller, value: str) -> Place:
    for place in list_places(db, caller):
        if place.value == value:
            return place
    raise Conflict(
        "That device is no longer online with that target, so nothing was queued. "
        "Start `housecall runner` on it again, or choose another place to run."
    )
