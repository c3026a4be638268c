"""Queries of the REST API, and the lists that it gives a page at a time."""

from typing import Any
from urllib.parse import urlencode

from housecall.device.server import Server
from housecall.protocol.runs import Item, Page

# Lower takes more requests for a long list; higher keeps the server longer on one.
_PAGE_ITEMS = 200


def with_query(path: str, **query: Any) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


async def listed(
    server: Server, path: str, page_type: type[Page[Item]], limit: int | None = None, **filters: str | None
) -> list[Item]:
    """The items of any of the API's lists: all of them, or the first `limit`."""
    items: list[Item] = []
    cursor = None
    while True:
        size = min(limit - len(items), _PAGE_ITEMS) if limit else _PAGE_ITEMS
        page = await server.get(with_query(path, limit=size, cursor=cursor, **filters), page_type)
        items += page.items
        if not (cursor := page.next_cursor) or len(items) == limit:
            return items
