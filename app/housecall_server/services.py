"""The services that all routes of one server share."""

import asyncio
from dataclasses import dataclass, field

from fastapi import Request

from housecall_server.core.blobs import Blobs
from housecall_server.core.db.database import Database
from housecall_server.core.settings import Settings
from housecall_server.core.signals import Loop, Signals
from housecall_server.leases.connections import RunnerConnections
from housecall_server.leases.presence import Presence


@dataclass(frozen=True)
class Services:
    settings: Settings
    db: Database
    blobs: Blobs
    signals: Signals
    connections: RunnerConnections
    presence: Presence
    loops: list[Loop]
    # Hashing a password takes 64 MiB, so a flood of sign-ins must queue.
    hashing: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services
