"""Typer's commands, with help and errors that speak of what to write, and not of Python's types."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import typer
from typer.core import TyperCommand

_Function = TypeVar("_Function", bound=Callable[..., Any])

# What a numeric option takes, and an example, by its metavar.
_NUMBERS = {
    "N": ("a whole number", "5"),
    "PORT": ("a whole number", "8321"),
    "RATE": ("a number from 0 to 1", "0.9"),
    "SECONDS": ("a number of seconds", "90"),
    "USD": ("a number of US dollars", "2.50"),
}


class Commands(typer.Typer):
    def __init__(self, **settings: Any) -> None:
        super().__init__(no_args_is_help=True, rich_markup_mode=None, **settings)

    def command(self, name: str | None = None, **settings: Any) -> Callable[[_Function], _Function]:
        return super().command(name, cls=_Command, **settings)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except typer.BadParameter as error:
            if error.param and error.param.metavar in _NUMBERS:
                ctx.fail(_what_to_write(error.param))
            error.message = error.message.removeprefix("Value error, ")
            raise

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [re.sub("[{}]", "", piece) for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Typer would put its type after each argument's metavar, and write choices and bounds as formulas."""
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for param in self.get_params(ctx):
            if not (row := param.get_help_record(ctx)):
                continue
            if param.param_type_name == "argument":
                sections["Arguments"].append((param.metavar or row[0], row[1]))
            else:
                about = re.sub(r"(\d+<=)?x[<>]=\d+(?=[];])", _bounds(param) or r"\g<0>", row[1])
                sections["Options"].append((re.sub(r"<(\S+\|\S+)>", r"\1", row[0]), about))
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _what_to_write(option: Any) -> str:
    flag, (kind, example) = option.opts[0], _NUMBERS[option.metavar]
    bounds = _bounds(option)
    return f"{flag} takes {kind}{bounds and f' ({bounds})'}, as in {flag} {example}."


def _bounds(option: Any) -> str:
    # Older releases of Typer keep the bounds elsewhere.
    least, most = getattr(option, "min", None), getattr(option, "max", None)
    return "" if least is None else f"{least} or more" if most is None else f"{least} to {most}"
