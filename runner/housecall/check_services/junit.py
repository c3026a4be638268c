"""Count the tests in a JUnit XML report, which the code under test may have written."""

import re
from pathlib import Path
from xml.parsers import expat

from housecall.evidence.workspaces.files import read_file
from housecall.protocol.checks.services import ReportCounts
from housecall.protocol.limits import MIB, describe_size

MAX_REPORT_BYTES = 32 * MIB

# Node reports a file that ran no test, as when the code under test exits at once, as one test that passed.
_NODE_FILE = re.compile(r"\S+\.[cm]?[jt]s|/.+\.[cm]?[jt]s")


def count_tests(report: Path) -> ReportCounts:
    """`report` is a file, or a folder of them. Raises FileNotFoundError, or ValueError with what is wrong with it."""
    counter, room = _Counter(), MAX_REPORT_BYTES
    for path in sorted(report.glob("*.xml")) if report.is_dir() and not report.is_symlink() else [report]:
        try:
            content = read_file(path, room + 1)
        except FileNotFoundError:
            raise
        except OSError:
            raise ValueError("is not a regular file that can be read") from None
        if (room := room - len(content)) < 0:
            raise ValueError(f"is larger than {describe_size(MAX_REPORT_BYTES)}")
        counter.read(content)
    return counter.counts


class _Counter:
    """Counts the test cases themselves, and not the totals that a report claims."""

    def __init__(self) -> None:
        self.counts = ReportCounts()
        self._name = ""
        self._marks: set[str] = set()

    def read(self, content: bytes) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.StartDoctypeDeclHandler = self._doctype
        try:
            parser.Parse(content, True)
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise ValueError(f"is not JUnit XML ({error})") from None

    def _doctype(self, *_: object) -> None:
        raise ValueError("it has a DOCTYPE")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag != "testcase":
            self._marks.add(tag)
            return
        self._name, self._marks = attributes.get("name", ""), set()
        # pytest leaves the test that it was interrupted in without a name.
        if not self._name or (attributes.get("classname") == "test" and _NODE_FILE.fullmatch(self._name[-500:])):
            self.counts.cut_short = True

    def _end(self, tag: str) -> None:
        if tag != "testcase":
            return
        if self._marks & {"failure", "error"}:
            self.counts.failed.append(self._name)
        elif "skipped" in self._marks:
            self.counts.skipped += 1
        else:
            self.counts.passed += 1
