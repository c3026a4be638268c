"""Which reports were asked for, and where each goes."""

import io
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from housecall.cli import report_files
from housecall.cli.console import command_name, emit
from housecall.errors import HousecallError, UsageError
from housecall.reports.overview import Overview
from housecall.reports.spool import Spool
from housecall.reports.trials import Pages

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
            if (one == other if _STDOUT in (one, other) else report_files.same_file(one, other))
        ]
        for option, file in self.wanted.items():
            if baseline and report_files.same_file(file, Path(baseline)):
                refusals.append(f"{option} would replace the baseline, even if this run is worse. Name another file.")
            elif any(report_files.same_file(file, suite) for suite in suites):
                refusals.append(f"{option}: {file} is the suite, which would be lost. Name another file.")
            elif file != _STDOUT:
                try:
                    report_files.prepare(option, file)
                except UsageError as refusal:
                    refusals.append(str(refusal))
        if refusals:
            raise UsageError("\n".join(refusals))

    async def write(self, overview: Overview, pages: Pages) -> None:
        """A report that cannot be written does not hold up the others."""
        failures = []
        with ExitStack() as stack:
            if len(self.wanted.keys() & _WITH_EVERY_TRIAL) > 1:
                pages = Spool(pages, stack.enter_context(tempfile.TemporaryFile())).pages
            for option, file in self.wanted.items():
                pieces = _render(option, overview, pages)
                try:
                    await (_print(pieces) if file == _STDOUT else report_files.write(file, pieces))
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


def _render(option: str, overview: Overview, pages: Pages) -> AsyncIterator[str]:
    if option in ("--json", "--output"):
        return _json_report(overview, pages)
    from housecall.reports.csv_report import csv_report
    from housecall.reports.html_report import html_report
    from housecall.reports.junit import junit_report
    from housecall.reports.markdown import markdown_report

    renderers = {"--junit": junit_report, "--markdown": markdown_report, "--html": html_report, "--csv": csv_report}
    return renderers[option](overview, pages)


async def _json_report(overview: Overview, pages: Pages) -> AsyncIterator[str]:
    from housecall.reports.json_report import session_json

    session_id, code, runs = overview.session_id, overview.exit_code, overview.runs
    async for piece in session_json(session_id, code, runs, pages, overview.problems, overview.leaderboards):
        yield piece
    yield "\n"
