"""What `housecall doctor` found, for a terminal and as JSON."""

import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from rich.text import Text

from housecall.reports.terminal import plain
from housecall.reports.wording import count

_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}
_MARGIN = 22


@dataclass(frozen=True)
class Finding:
    """Only a problem stops evals. Unless all is well, `detail` also says what to do."""

    check: Literal["server", "pairing", "suite", "target", "keys", "interpreter", "assert-ai"]
    status: Literal["ok", "warning", "problem"]
    detail: str


def problems_in(findings: Sequence[Finding]) -> int:
    return sum(finding.status == "problem" for finding in findings)


def checkup_json(findings: Sequence[Finding]) -> dict[str, Any]:
    return {"ok": not problems_in(findings), "checks": [asdict(finding) for finding in findings]}


def checkup_lines(findings: Sequence[Finding]) -> list[Text]:
    lines = [
        Text.assemble(
            (f"{finding.status:<9}", _STYLES[finding.status]),
            f"{finding.check:<13}",
            plain(textwrap.indent(finding.detail, " " * _MARGIN).lstrip()),
        )
        for finding in findings
    ]
    problems = problems_in(findings)
    verdict = f"Evals cannot run yet: {count(problems, 'problem')} to mend." if problems else "Evals can run here."
    return [*lines, Text(), Text(verdict, "bold")]
