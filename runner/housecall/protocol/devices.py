"""How a runner introduces itself."""

from typing import Annotated

from pydantic import Field

from housecall.protocol.base import Envelope, Label, Name

MAX_OFFERS = 200

Labels = Annotated[dict[Name, Name], Field(max_length=64)]


class Probe(Envelope):
    url: Label
    ok: bool
    why: Label | None = None


class Discovery(Envelope):
    """How the device found its agent, and what it passed over."""

    url: Label | None = None
    label: Label | None = None
    how: Label | None = None
    probed: Annotated[list[Probe], Field(max_length=200)] = []


class Device(Envelope):
    """A machine plus a project folder."""

    device_id: Name
    machine_id: Name | None = None
    label: Label | None = None
    agent: Label | None = None
    project_path: Label | None = None
    project_name: Label | None = None
    platform: Label | None = None
    app_version: Label | None = None
    capabilities: Annotated[dict[Name, bool], Field(max_length=200)] = {}
    discovery: Discovery | None = None


class OfferedTarget(Envelope):
    name: Name
    revision: Name | None = None


class RegisterRequest(Device):
    """A person's runner takes only that person's runs, unless it is `shared` with the team."""

    shared: bool = False
    labels: Labels = {}
    targets: Annotated[list[OfferedTarget], Field(max_length=MAX_OFFERS)] = []
    # By target, where they differ in what they can take. One that is left out has the runner's `capabilities`.
    target_capabilities: Annotated[
        dict[Name, Annotated[list[Name], Field(max_length=200)]], Field(max_length=MAX_OFFERS)
    ] = {}


class RunnerIdentity(Envelope):
    """`owner_id` is set when the runner takes only that person's runs."""

    runner_id: str
    runner_token: str
    owner_id: str | None = None
