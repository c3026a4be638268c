"""Read a page's query. A value that the page does not know is refused, and never taken for "everything"."""

from collections.abc import Collection

from fastapi import Request

from housecall.protocol.text import printable, suggest
from housecall_server.errors import Invalid
from housecall_server.web.bodies import quoted
from housecall_server.web.parameters import read_position

_MAX_CHARS = 1500


def text_of(request: Request, name: str) -> str:
    """With control characters spelled out, as they are in all that can be searched."""
    text = request.query_params.get(name, "")
    if len(text) > _MAX_CHARS:
        raise Invalid(f"A search can have at most {_MAX_CHARS:,} characters. Go back and shorten it.")
    return printable(text)


def choice_of(request: Request, name: str, known: Collection[str]) -> str | None:
    chosen = text_of(request, name)
    if chosen and chosen not in known:
        raise Invalid(f'This page has no {name} "{quoted(chosen, 50)}". {suggest(chosen, known)}')
    return chosen or None


def position_of(request: Request, name: str) -> int | None:
    return read_position(request.query_params.get(name), "page")
