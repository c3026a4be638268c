"""What the queries of many routes share: the size of a page, its cursor, and a name to filter by."""

import re
from typing import Annotated

from fastapi import Query

from housecall.protocol.limits import MAX_NAME_CHARS
from housecall_server.db.listing import MAX_PAGE_ITEMS, UnknownCursor

PageSize = Annotated[int, Query(ge=1, le=MAX_PAGE_ITEMS)]
Word = Annotated[str | None, Query(max_length=MAX_NAME_CHARS)]

_POSITION = re.compile(r"[0-9]{1,10}")


def read_position(text: str | None, name: str = "cursor") -> int | None:
    """The number in a cursor or an event id."""
    if not text:
        return None
    if not _POSITION.fullmatch(text) or int(text) >= 2**31:
        raise UnknownCursor(name)
    return int(text)
