"""How this device introduces itself."""

import hashlib
import platform
import secrets
import sys
from pathlib import Path

from filelock import FileLock

from housecall.protocol.release import app_version
from housecall.protocol.wire.devices import Device
from housecall.protocol.wire.frames import SUITE_V1
from housecall.system.files import write_private


def device_id(home: Path, project: Path) -> str:
    """A machine plus a project folder."""
    return "dev_" + hashlib.sha256(_machine_name(home) + bytes(project)).hexdigest()[:24]


def machine_id(home: Path) -> str:
    """Tells the server which logins and devices are of one machine."""
    return "machine_" + hashlib.sha256(_machine_name(home)).hexdigest()[:24]


def _machine_name(home: Path) -> bytes:
    """Random, and kept in the home, since host names change."""
    path = home / "machine-id"
    with FileLock(home / "machine-id.lock"):
        if not path.exists():
            write_private(path, secrets.token_hex(16).encode())
    return path.read_bytes()


def describe_device(home: Path, project: Path) -> Device:
    return Device(
        device_id=device_id(home, project),
        machine_id=machine_id(home),
        label=f"{platform.node()}:{project.name}",
        agent="housecall",
        project_path=str(project),
        project_name=project.name,
        platform=sys.platform,
        app_version=app_version(),
        capabilities={SUITE_V1: True},
    )
