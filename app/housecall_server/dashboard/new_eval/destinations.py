"""The devices, and their targets, to which a visitor can send an eval right now."""

import json
from typing import NamedTuple

from sqlalchemy import Connection

from housecall.protocol.wire.frames import EXEC_V1
from housecall_server.core import tokens
from housecall_server.core.errors import Conflict
from housecall_server.dashboard.shared.forms import Form
from housecall_server.identity.devices import show_device
from housecall_server.identity.keys import Caller
from housecall_server.identity.runners import online_runners
from housecall_server.runs.matching import takes_runs_of
from housecall_server.sessions.queueing import Idempotency


class Destination(NamedTuple):
    """A device and one of its targets. With an empty `target`, a suite runs against its own targets there.

    `value` identifies it in a form. It survives a restart of the runner, and is safe for any device id.
    """

    device_id: str
    target: str
    name: str
    folder: str | None
    offers: tuple[str, ...]
    allows_exec: bool

    @property
    def value(self) -> str:
        return f"{self.device_id.encode().hex()}.{self.target.encode().hex()}"


def list_destinations(db: Connection, caller: Caller, *, whole_devices: bool = False) -> list[Destination]:
    places = []
    for runner in online_runners(db, caller.team_id):
        if takes_runs_of(runner, caller.user_id):
            device = show_device(db, caller.team_id, runner.device_id)
            facts = device.name, device.project_path, tuple(runner.targets), EXEC_V1 in runner.capabilities
            targets = ["", *runner.targets] if whole_devices else runner.targets
            places += [Destination(device.id, target, *facts) for target in targets]
    return sorted(places, key=lambda place: (place.name, place.device_id, place.target))


def find_destination(db: Connection, caller: Caller, value: str, *, whole_devices: bool = False) -> Destination:
    for place in list_destinations(db, caller, whole_devices=whole_devices):
        if place.value == value:
            return place
    raise Conflict(
        "That device is no longer online with that target, so nothing was queued. "
        "Start `housecall runner` on it again, or choose another place to run."
    )


def idempotency_of(form: Form, *context: str) -> Idempotency:
    """Derive an idempotency key from a form. Each rendering has its own `once` field, so only a resend matches."""
    sent = tokens.digest(json.dumps([*form.multi_items(), *context]))
    return Idempotency(sent, sent)
