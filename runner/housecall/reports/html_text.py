"""Outside text in HTML."""

from collections.abc import Iterable
from html import escape

from housecall.protocol.text import printable

_TONED = ("failed", "ungraded", "error", "quote")


def text(outside: str) -> str:
    return escape(printable(outside))


def labelled(lines: Iterable[tuple[str, str]], anchor: str = "") -> str:
    def row(label: str, value: str) -> str:
        tone = f' class="{label}"' if label in _TONED else ""
        return f'<dt{tone}>{label.capitalize()}</dt><dd{tone} dir="auto">{text(value)}</dd>\n'

    named = f' id="{anchor}"' if anchor else ""
    return f"<dl{named}>\n{''.join(row(*line) for line in lines)}</dl>\n"
