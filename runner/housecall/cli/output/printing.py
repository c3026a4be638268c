"""What a command prints: JSON for a program, or else a table or a sentence."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.text import Text

    from housecall.protocol.wire.people import OneTimeLink


def print_json(value: "BaseModel | Sequence[BaseModel] | dict[str, Any]") -> None:
    from housecall.cli.output.console import emit

    emit(json.dumps(value, indent=2, default=lambda model: model.model_dump(mode="json")) + "\n")


def print_list(
    items: Sequence["BaseModel"], table: Callable[[Any], Iterable["Text"]], as_json: bool, if_none: str
) -> None:
    from housecall.cli.output.console import say, show

    if as_json:
        print_json(items)
    elif items:
        show(table(items))
    else:
        say(if_none)


def print_done(item: "BaseModel", as_json: bool, sentence: str) -> None:
    from housecall.cli.output.console import say

    if as_json:
        print_json(item)
    else:
        say(sentence)


def print_link(link: "OneTimeLink", as_json: bool) -> None:
    """The link alone goes to stdout, so that it can be piped."""
    from housecall.cli.output.console import emit
    from housecall.cli.output.tables import local_time

    print_done(
        link, as_json, f"Send this to {link.email} privately. It works once, until {local_time(link.expires_at)}."
    )
    if not as_json:
        emit(link.url + "\n")
