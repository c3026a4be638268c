"""Which reports were asked for, and writing each to its file, whole or not at all."""

import io
import json
import os
import re
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import IO, Any

from housecall.cli.output.console import command_name, emit
from housecall.errors import HousecallError, UsageError
from housecall.reports.contents import ReportData
from housecall.system.files import replacing
from housecall.wording.trials import Pages

# How each of our reports starts. A test holds this to what they write.
_OURS = re.compile(
    rb'\s*\{\s*"session_id"|<\?xml[^>]*>\s*<testsuites name="Housecall"|<!-- housecall-report -->'
    rb"|<!doctype html>\s*<!-- housecall-report -->|\xef\xbb\xbfrun_id,suite,run,target,case_id,"
)


def same_file(first: Path, second: Path) -> bool:
    with suppress(OSError):
        return first.samefile(second)
    return _real(first) == _real(second)


def prepare(option: str, file: Path) -> None:
    """An earlier report must not be read as this run's, and no other file may be lost to a slip of the hand."""
    try:
        if not _writable(file):
            raise PermissionError
        if _is_stream(file) or not file.is_file():
            return
        with file.open("rb") as earlier:
            start = earlier.read(2**16)
        if _OURS.match(start):
            _real(file).unlink()
        elif start.strip():
            raise UsageError(
                f"{option}: {file} is not a Housecall report, and would be lost. Name another file, or remove it first."
            )
    except OSError:
        raise UsageError(f"{option}: cannot write {file}. Name a file in a folder that you may write to.") from None


async def write(file: Path, pieces: AsyncIterator[str]) -> None:
    if _is_stream(file):
        await _pour(pieces, file, "a")
        return
    file = _real(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as partial:
        await _pour(pieces, partial, "x")


async def _pour(pieces: AsyncIterator[str], file: Path, mode: str) -> None:
    with file.open(mode, encoding="utf-8", newline="") as opened:
        async for piece in pieces:
            opened.write(piece)


def _real(file: Path) -> Path:
    """A link stays, and its file is replaced."""
    return Path(os.path.realpath(file))


def _is_stream(file: Path) -> bool:
    """A pipe or a device, which cannot be replaced. /dev/stdout is one even where the shell sends it to a file."""
    return file.exists() and (not file.is_file() or file.parent in (Path("/dev"), Path("/dev/fd")))


def _writable(file: Path) -> bool:
    if file.is_dir() or (file.exists() and not os.access(file, os.W_OK)):
        return False
    folder = next(parent for parent in _real(file).parents if parent.exists())
    return _is_stream(file) or (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK))


class PageCache:
    """`pages` stands in for `source`. Readers take turns: `file` has one position."""

    def __init__(self, source: Pages, file: IO[bytes]) -> None:
        self._source, self._file = source, file
        self._offsets: dict[str, list[int]] = {}

    async def pages(self, run_id: str, *size: int, **filters: Any) -> AsyncIterator[list[Any]]:
        if filters or (size and run_id not in self._offsets):
            async for page in self._source(run_id, *size, **filters):
                yield page
        elif run_id in self._offsets:
            for offset in self._offsets[run_id]:
                self._file.seek(offset)
                yield json.loads(self._file.readline())
        else:
            offsets = []
            async for page in self._source(run_id):
                offsets.append(self._file.seek(0, 2))
                self._file.write(json.dumps(page).encode() + b"\n")
                yield page
            # Only now, so that a report which stopped early leaves no short list for the next.
            self._offsets[run_id] = offsets


_STDOUT = Path("-")
_WITH_EVERY_TRIAL = {"--json", "--output", "--junit", "--csv"}


@dataclass(frozen=True)
class Outputs:
    """`json` prints the JSON report, and `file` takes it. A file named - is stdout."""

    json: bool = False
    file: Path | None = None
    verbose: bool = False
    junit: Path | None = None
    markdown: Path | None = None
    html: Path | None = None
    csv: Path | None = None

    @property
    def wanted(self) -> dict[str, Path]:
        """By option."""
        files = {"--output": self.file, "--junit": self.junit, "--csv": self.csv}
        files |= {"--markdown": self.markdown, "--html": self.html, "--json": _STDOUT if self.json else None}
        return {option: file for option, file in files.items() if file}

    @property
    def takes_stdout(self) -> bool:
        """Whether what is meant for people must go to stderr."""
        return _STDOUT in self.wanted.values()

    def check(self, suites: Sequence[Path] = (), baseline: str | None = None) -> None:
        """Before the run, which would otherwise end with nowhere to put a report.

        Earlier reports are removed even if another option is refused.
        """
        refusals = [
            f"{first} and {second} both write to {'stdout' if one == _STDOUT else one}. Give each a file of its own."
            for (first, one), (second, other) in combinations(self.wanted.items(), 2)
            if (one == other if _STDOUT in (one, other) else same_file(one, other))
        ]
        for option, file in self.wanted.items():
            if baseline and same_file(file, Path(baseline)):
                refusals.append(f"{option} would replace the baseline, even if this run is worse. Name another file.")
            elif any(same_file(file, suite) for suite in suites):
                refusals.append(f"{option}: {file} is the suite, which would be lost. Name another file.")
            elif file != _STDOUT:
                try:
                    prepare(option, file)
                except UsageError as refusal:
                    refusals.append(str(refusal))
        if refusals:
            raise UsageError("\n".join(refusals))

    async def write(self, overview: ReportData, pages: Pages) -> None:
        """A report that cannot be written does not hold up the others."""
        failures = []
        with ExitStack() as stack:
            if len(self.wanted.keys() & _WITH_EVERY_TRIAL) > 1:
                pages = PageCache(pages, stack.enter_context(tempfile.TemporaryFile())).pages
            for option, file in self.wanted.items():
                pieces = _render(option, overview, pages)
                try:
                    await (_print(pieces) if file == _STDOUT else write(file, pieces))
                except OSError as error:
                    failures.append(f"Cannot write the report to {file}: {error.strerror}.")
        if failures:
            export = f"{command_name()} runs export {' '.join(run.id for run in overview.runs)}"
            raise HousecallError("\n".join([*failures, f"The results are stored. Write it again with: {export}"]))


async def _print(pieces: AsyncIterator[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The same bytes as in a file, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    async for piece in pieces:
        emit(piece)


def _render(option: str, overview: ReportData, pages: Pages) -> AsyncIterator[str]:
    if option in ("--json", "--output"):
        return _json_report(overview, pages)
    from housecall.reports.csv import csv_report
    from housecall.reports.html import html_report
    from housecall.reports.junit import junit_report
    from housecall.reports.markdown import markdown_report

    renderers = {"--junit": junit_report, "--markdown": markdown_report, "--html": html_report, "--csv": csv_report}
    return renderers[option](overview, pages)


async def _json_report(overview: ReportData, pages: Pages) -> AsyncIterator[str]:
    from housecall.reports.json import session_json

    session_id, code, runs = overview.session_id, overview.exit_code, overview.runs
    async for piece in session_json(session_id, code, runs, pages, overview.problems, overview.leaderboards):
        yield piece
    yield "\n"
