"""What the routes of one server share."""

import asyncio
from dataclasses import dataclass, field

from starlette.requests import Request

from housecall_server.artifacts.blobs import Blobs
from housecall_server.background import Loop
from housecall_server.db.database import Database
from housecall_server.devices.links import Links
from housecall_server.presence.tracker import Presence
from housecall_server.settings import Settings
from housecall_server.signals import Signals


@dataclass(frozen=True)
class Services:
    settings: Settings
    db: Database
    blobs: Blobs
    signals: Signals
    links: Links
    presence: Presence
    loops: list[Loop]
    # A password's hash takes 64 MiB, so a flood of sign-ins must queue.
    hashing: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services
