"""Finding one of the team's devices, through the REST API."""

from urllib.parse import quote

from housecall.device.listing import listed
from housecall.device.server import Server
from housecall.errors import UsageError
from housecall.protocol.admin import KnownDevice
from housecall.protocol.runs import Page


def device_path(device: KnownDevice) -> str:
    """Among the team's routes, which a device's owner may use too."""
    return f"/devices/{quote(device.id, safe='')}"


async def find_device(server: Server, reference: str) -> KnownDevice:
    """By id, by name or by the start of its id."""
    if not reference.strip():
        raise UsageError("The device's id is empty. See the devices with: housecall admin devices")
    known = await listed(server, "/devices", Page[KnownDevice])
    matches = [device for device in known if device.id == reference] or [
        device for device in known if device.name == reference or device.id.startswith(reference)
    ]
    if not matches:
        raise UsageError(f'There is no device "{reference}". See the devices with: housecall admin devices')
    if len(matches) > 1:
        some = ", ".join(device.id for device in matches[:5])
        raise UsageError(f'"{reference}" fits {len(matches)} devices, such as {some}. Give the whole id.')
    return matches[0]
