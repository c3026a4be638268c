"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from housecall.errors import UsageError

Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show every trial, in full.")]
Target = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="TARGET",
        help="A URL, py:module:function, cmd:COMMAND, model:provider/name, or a name in housecall.yaml.",
    ),
]
Judge = Annotated[str | None, typer.Option(metavar="MODEL", help="The judge, such as openai/gpt-4o-mini.")]
Project = Annotated[
    Path | None, typer.Option("--path", metavar="DIR", help="The project's folder. Default: the current one.")
]


def project_folder(path: Path | None) -> Path:
    if path and not path.is_dir():
        raise UsageError(f"--path: {path} is not a folder.")
    return (path or Path()).resolve()
