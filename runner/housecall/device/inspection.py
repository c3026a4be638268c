"""Reading the admin's lists, and revoking a device, through the REST API."""

from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel

from housecall.device.runs import with_query
from housecall.device.server import Server
from housecall.errors import UsageError
from housecall.protocol.admin import KnownDevice
from housecall.protocol.runs import Page
from housecall.protocol.text import dump_json

Item = TypeVar("Item", bound=BaseModel)


async def list_all(server: Server, path: str, kind: type[Item]) -> list[Item]:
    items: list[Item] = []
    cursor = None
    while True:
        page = await server.get(with_query(path, limit=200, cursor=cursor), Page[Any])
        items += [server.parse(dump_json(item), kind) for item in page.items]
        if not (cursor := page.next_cursor):
            return items


async def revoke_device(server: Server, reference: str) -> KnownDevice:
    """A device's owner may do this too, so it takes the team's routes."""
    device = await find_device(server, reference)
    return await server.post(f"/devices/{quote(device.id, safe='')}/revoke", None, KnownDevice)


async def find_device(server: Server, reference: str) -> KnownDevice:
    """By id, by name or by the start of its id."""
    if not reference.strip():
        raise UsageError("The device's id is empty. See the devices with: housecall admin devices")
    known = await list_all(server, "/devices", KnownDevice)
    matches = [device for device in known if device.id == reference] or [
        device for device in known if device.name == reference or device.id.startswith(reference)
    ]
    if not matches:
        raise UsageError(f'There is no device "{reference}". See the devices with: housecall admin devices')
    if len(matches) > 1:
        some = ", ".join(device.id for device in matches[:5])
        raise UsageError(f'"{reference}" fits {len(matches)} devices, such as {some}. Give the whole id.')
    return matches[0]
