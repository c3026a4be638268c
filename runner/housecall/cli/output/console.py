"""Where the command line writes: reports to stdout, and everything else to stderr."""

import os
import shlex
import shutil
import sys
import traceback
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from rich.console import Console
from rich.text import Text

from housecall.protocol.text import printable
from housecall.system.redaction import Redactor, secrets_in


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


def complain(error: Exception) -> None:
    say(Redactor(secrets_in(os.environ))(str(error)), "red")


def confess(error: Exception) -> None:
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
