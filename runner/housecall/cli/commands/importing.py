"""`housecall import …`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from housecall.cli.output.console import command_name, say, warn
from housecall.errors import UsageError

app = Typer(help="Convert another tool's tests into a suite.", no_args_is_help=True)


@app.command()
def promptfoo(
    file: Annotated[Path, Argument(metavar="FILE", help="Such as promptfooconfig.yaml.", show_default=False)],
    output: Annotated[Path | None, Option(metavar="FILE", help="Default: beside FILE, as .housecall.yaml.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write the suite that matches a promptfoo configuration. Exits with 2 if any part has no counterpart."""
    from housecall.integrations.promptfoo.convert import INCOMPLETE_TAG, convert
    from housecall.suites.write import suite_text

    conversion = convert(file)
    output = output or file.with_suffix(".housecall.yaml")
    if output.suffix.lower() not in (".yaml", ".yml") or os.path.realpath(output) == os.path.realpath(file):
        raise UsageError(f"--output: {output} must be a new file whose name ends in .yaml.")
    left_out = conversion.problems
    if conversion.runs:
        warning = [f'INCOMPLETE: these parts were left out. Cases that lost one have the tag "{INCOMPLETE_TAG}".']
        comments = [f"Converted from {file.name}.", *conversion.notes, *(warning + left_out if left_out else ())]
        _save(output, suite_text(conversion.runs, comments), force=force)
    warn(conversion.notes, "Note")
    for problem in left_out:
        say(problem)
    if not conversion.runs:
        raise UsageError(f"No prompt and test of {file} could be converted, so no suite was written.")
    runs, cases = len(conversion.runs), conversion.runs[0].case_count
    wrote = f"Wrote {output}: {cases:,} case{'s' * (cases != 1)}" + (f" for {runs} targets" if runs > 1 else "")
    if left_out:
        raise UsageError(f"{wrote}, without what is listed above. Add that to the suite before you gate on it.")
    say(f"{wrote}. Run it with: {command_name()} run {shlex.quote(str(output))}")


def _save(path: Path, text: str, *, force: bool) -> None:
    from housecall.system.files import save_text

    try:
        save_text(path, text, force=force)
    except FileExistsError:
        advice = "Choose another with --output, or pass --force."
        raise UsageError(f"{path} exists, and may hold your edits. {advice}") from None
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another with --output.") from None
