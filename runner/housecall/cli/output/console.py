"""Writes to the terminal: results go to stdout, and messages to stderr."""

import json
import os
import shlex
import shutil
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from housecall.protocol.text import printable
from housecall.system.redaction import Redactor, secrets_in

if TYPE_CHECKING:
    from pydantic import BaseModel

    from housecall.protocol.wire.people import OneTimeLink


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # A reader such as `head` has seen enough. Rich would exit with 1, which says that a gate failed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


@cache
def console(*, stderr: bool) -> Console:
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def at_a_terminal() -> bool:
    """Whether somebody could see a question, and answer it."""
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def show(lines: Iterable[Text], *, stderr: bool = False) -> None:
    for line in lines:
        console(stderr=stderr).print(line)


def emit(text: str) -> None:
    """Exactly this text, for a program that reads stdout."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        console(stderr=False).on_broken_pipe()


def say(message: str, style: str = "") -> None:
    show([Text(printable(message), style)], stderr=True)


def print_error(error: Exception) -> None:
    say(Redactor(secrets_in(os.environ))(str(error)), "red")


def print_crash(error: Exception) -> None:
    say(Redactor(secrets_in(os.environ))("".join(traceback.format_exception(error))))
    say("This is a fault in Housecall, and says nothing about your agent. Please report it with the lines above.")


def command_name() -> str:
    """How to call this very program again, for the commands that we suggest."""
    program = Path(sys.argv[0])
    if program.name == "__main__.py":
        return f"{shlex.quote(sys.executable)} -m housecall"
    on_path = shutil.which("housecall")
    if program.name != "housecall" or (on_path and Path(on_path).resolve() == program.resolve()):
        return "housecall"
    return shlex.quote(sys.argv[0])


def print_json(value: "BaseModel | Sequence[BaseModel] | dict[str, Any]") -> None:

    emit(json.dumps(value, indent=2, default=lambda model: model.model_dump(mode="json")) + "\n")


def print_list(
    items: Sequence["BaseModel"], table: Callable[[Any], Iterable["Text"]], as_json: bool, if_none: str
) -> None:

    if as_json:
        print_json(items)
    elif items:
        show(table(items))
    else:
        say(if_none)


def print_done(item: "BaseModel", as_json: bool, sentence: str) -> None:

    if as_json:
        print_json(item)
    else:
        say(sentence)


def print_link(link: "OneTimeLink", as_json: bool) -> None:
    """The link alone goes to stdout, so that it can be piped."""
    from housecall.cli.output.listings import local_time

    print_done(
        link, as_json, f"Send this to {link.email} privately. It works once, until {local_time(link.expires_at)}."
    )
    if not as_json:
        emit(link.url + "\n")
