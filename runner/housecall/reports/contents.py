"""What the report files say of a session and its runs, as plain text that each format then escapes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from housecall.protocol.results.comparison import Comparison, Leaderboard
from housecall.protocol.results.runs import Run
from housecall.protocol.results.trials import Summary
from housecall.protocol.wire.sessions import ClaimProblem
from housecall.wording import comparisons as phrases
from housecall.wording import runs as spending
from housecall.wording import runs as wording
from housecall.wording.trials import Line

_LISTED_CASES = 20
_LISTED_TAGS = 20


class Table(NamedTuple):
    """Each row starts with a name."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    finding: str = ""


@dataclass(frozen=True)
class ReportData:
    """`problems` are the behaviors that could not be queued."""

    session_id: str
    exit_code: int
    runs: Sequence[Run]
    problems: Sequence[ClaimProblem] = ()
    leaderboards: Sequence[Leaderboard] = ()

    @property
    def verdict(self) -> str:
        return {0: "passed", 1: "failed"}.get(self.exit_code, "no verdict")

    def worst_first(self) -> list[Run]:
        return sorted(self.runs, key=lambda run: (run.gate.passed, run.gate.conclusive))

    def tables(self) -> list[Table]:
        runs = [[title(r), wording.verdict(r), wording.pass_rate(r.summary)] for r in self.worst_first()]
        problems = [[problem.name or problem.behavior_id, problem.error] for problem in self.problems]
        tables = [
            Table("Not queued", ["Behavior", "Why"], problems),
            Table("Runs", ["Run", "Gate", "Pass rate"], runs if len(runs) > 1 else []),
            *map(_leaderboard, self.leaderboards),
        ]
        return [table for table in tables if table.rows]


def _leaderboard(board: Leaderboard) -> Table:
    rows, finding = list(phrases.leaderboard_rows(board)), " ".join(phrases.leaderboard_findings(board))
    return Table(f"Leaderboard of {board.suite}", phrases.LEADERBOARD_HEADINGS, rows, finding)


def title(run: Run) -> str:
    return wording.run_title(run.suite, run.run, run.target)


def counts(summary: Summary) -> str:
    pending = f", {summary.pending:,} to go" if summary.pending else ""
    return ", ".join(words for words, _, _ in wording.tallies(summary)) + pending


def link(run: Run) -> str | None:
    """The run's address, unless it would mean nothing on the reader's machine."""
    try:
        address = urlsplit(run.url)
    except ValueError:
        return None
    host = address.hostname or "localhost"
    if address.scheme not in ("http", "https") or host in ("localhost", "::1") or host.startswith("127."):
        return None
    return quote(run.url, safe=":/?=%")


def facts(run: Run) -> list[Line]:
    """The reasons for the verdict come first."""
    summary = run.summary
    lines = [
        *(("gate", reason) for reason in run.gate.reasons),
        ("error", run.error),
        ("cases", phrases.suite_changes(run.baseline)),
        ("pass rate", wording.pass_rate(summary)),
        ("xfail", wording.known_failures(summary)),
        ("by tag", "; ".join(wording.tag_rates(summary, _LISTED_TAGS))),
        ("time", phrases.times(summary)),
        ("criteria", wording.criteria(summary)),
        *wording.conditions(run),
        *(("behavior", rate) for rate in wording.behavior_rates(summary)),
        *(_baseline(run.baseline) if run.baseline else ()),
        ("repeats", summary.reliability and phrases.repeats(summary.reliability)),
        *(("note", note) for note in run.notes),
        ("judge", run.judge),
        ("panel", spending.disagreement(summary)),
        ("tokens", wording.tokens(summary)),
        ("cost", spending.cost(summary)),
        ("source", run.source and phrases.git_state(run.source)),
        ("run", _history(run)),
    ]
    return [Line(label, text) for label, text in lines if text]


def _baseline(comparison: Comparison) -> Iterator[Line]:
    yield Line("baseline", f"{phrases.headline(comparison)}, against {comparison.base}")
    yield Line("change", f"{phrases.change(comparison)}. {phrases.power(comparison)}".strip())
    for label, ids, total in phrases.case_lists(comparison):
        listed = wording.first_of(ids, total, _LISTED_CASES)
        yield (
            Line("unmatched", f"{label}: {listed}")
            if label in phrases.UNMATCHED_LABELS.values()
            else Line(label, listed)
        )
    yield from (Line("warning", warning) for warning in comparison.warnings)


def _history(run: Run) -> str:
    attempt = f", attempt {run.attempt}" if run.attempt > 1 else ""
    return f"{run.id}, {wording.standing(run)}{attempt}, created {run.created_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
