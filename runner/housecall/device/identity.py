"""How this device introduces itself."""

import hashlib
import platform
import secrets
import sys
from pathlib import Path

from filelock import FileLock

from housecall.home import write_private
from housecall.protocol.devices import Device
from housecall.protocol.frames import SUITE_V1
from housecall.protocol.release import app_version


def device_id(home: Path, project: Path) -> str:
    """A machine plus a project folder. The machine is a random name in the home, since host names change."""
    path = home / "machine-id"
    with FileLock(home / "machine-id.lock"):
        if not path.exists():
            write_private(path, secrets.token_hex(16).encode())
    return "dev_" + hashlib.sha256(path.read_bytes() + bytes(project)).hexdigest()[:24]


def describe_device(home: Path, project: Path) -> Device:
    return Device(
        device_id=device_id(home, project),
        label=f"{platform.node()}:{project.name}",
        agent="housecall",
        project_path=str(project),
        project_name=project.name,
        platform=sys.platform,
        app_version=app_version(),
        capabilities={SUITE_V1: True},
    )
