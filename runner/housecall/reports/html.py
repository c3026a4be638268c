"""The HTML report: one file that has no script and fetches nothing."""

import base64
import hashlib
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from typing import NamedTuple

from housecall.protocol.results.runs import Run
from housecall.protocol.results.trials import Summary, TrialResult
from housecall.protocol.suite.spec import DEFAULT_RUN_NAME
from housecall.protocol.text import clip, clip_start, printable
from housecall.reports.contents import ReportData, Table, facts, link, title
from housecall.stats.gate import percent
from housecall.stats.summary import State, badness, state_of
from housecall.wording import runs as wording
from housecall.wording.diffs import diff_blocks, diff_size
from housecall.wording.trials import Pages, first_trials, one_line, preview, reason, totals, trial_name

_TONED = ("failed", "ungraded", "error", "quote")


def text(outside: str) -> str:
    return escape(printable(outside))


def labelled(lines: Iterable[tuple[str, str]], anchor: str = "") -> str:
    def row(label: str, value: str) -> str:
        tone = f' class="{label}"' if label in _TONED else ""
        return f'<dt{tone}>{label.capitalize()}</dt><dd{tone} dir="auto">{text(value)}</dd>\n'

    named = f' id="{anchor}"' if anchor else ""
    return f"<dl{named}>\n{''.join(row(*line) for line in lines)}</dl>\n"


HEADINGS: dict[State, str] = {
    "pass": "Passed",
    "fail": "Failed",
    "error": "Errors",
    "unscored": "Unscored",
    "skipped": "Skipped",
}

_TRIALS_OF_EACH_STATE = 500
# The characters of each text of the preview, and of the diff and the log. A trial takes the first that fits its share.
_SIZES = ((2_000, 50_000), (2_000, 10_000), (1_000, 3_000), (300, 1_000))
_OPENED = 3


class TrialLists:
    """`anchors` has the id in the file of each trial that is shown, by its run, case and repeat."""

    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self.anchors: dict[tuple[str, str, int], str] = {}

    async def of(self, run: Run, room: int) -> list[str]:
        """The room is shared evenly among trials, and what one list leaves goes to the next."""
        wanted = {state: min(total, _TRIALS_OF_EACH_STATE) for state, total in totals(run.summary).items() if total}
        pieces: list[str] = []
        while wanted:
            state = next(iter(wanted))
            listed = await self._list(run, state, room * wanted[state] // sum(wanted.values()))
            pieces += listed
            room -= sum(map(len, listed))
            del wanted[state]
        return pieces

    async def _list(self, run: Run, state: State, room: int) -> list[str]:
        total, shown = totals(run.summary)[state], 0
        pieces = [f"<div>\n<h3>{HEADINGS[state]} ({total:,})</h3>\n"]
        async for result in first_trials(self._pages, run, state, _TRIALS_OF_EACH_STATE):
            anchor, opened = f"trial-{len(self.anchors)}", state not in ("pass", "skipped") and shown < _OPENED
            for sizes in _SIZES:
                piece = _trial(run, result, anchor, *sizes, opened=opened)
                if len(piece) <= room // (min(total, _TRIALS_OF_EACH_STATE) - shown):
                    break
            if (room := room - len(piece)) < 0:
                break
            shown += 1
            self.anchors[run.id, *result.key] = anchor
            pieces.append(piece)
        if shown < total:
            pieces.append(
                f'<p class="muted">{total - shown:,} more are left out. The JSON and CSV reports hold all.</p>\n'
            )
        return [*pieces, "</div>\n"]


def _trial(run: Run, result: TrialResult, anchor: str, chars: int, log_chars: int, *, opened: bool) -> str:
    name, state = text(trial_name(run, result)), state_of(result)
    took = "" if result.seconds is None else f'<span class="took">{wording.duration(result.seconds)}</span>'
    marks = '<span class="badge unscored">cached</span>' * result.cached
    marks += '<span class="badge unscored">xfail</span>' * bool(result.xfail)
    # A link to something inside the fold opens it, with no script.
    return (
        f"<details{' open' * opened}><summary>"
        f'<span class="badge {state}">{state}</span><b title="{name}">{name}</b>'
        f'<span class="why">{text(one_line(reason(result), 200))}</span>{marks}{took}</summary>\n'
        f"{labelled(preview(result, chars), anchor)}"
        f"{_diff(result.workspace.diff, log_chars) if result.workspace else ''}{_log(result, log_chars)}</details>\n"
    )


def _diff(diff: str, chars: int) -> str:
    blocks = "".join(f'<span class="{kind}">{text(lines)}</span>' for kind, lines in diff_blocks(clip(diff, chars)))
    return _fold(f"Diff: {diff_size(diff)}", blocks, len(diff) - chars) if diff else ""


def _log(result: TrialResult, chars: int) -> str:
    """Its end, which is where an agent breaks down."""
    log = result.workspace.log if result.workspace else "\n".join(turn.log for turn in result.transcript if turn.log)
    return _fold("Log", text(clip_start(log, chars)), len(log) - chars) if log else ""


def _fold(title: str, markup: str, left_out: int) -> str:
    rest = f'<p class="muted">The JSON report holds {wording.count(left_out, "more character")}.</p>' * (left_out > 0)
    return f'<details class="long"><summary>{title}</summary><pre tabindex="0">{markup}</pre>{rest}</details>\n'


_ROWS = 500
_CELLS = 5_000
_PAGE = 200


class Worst(NamedTuple):
    """What a cell keeps of its worst trial."""

    badness: tuple[int, float, int]
    repeat: int
    state: State
    cached: bool
    seconds: float | None
    turns: int
    tool_calls: int


@dataclass
class Cell:
    worst: Worst
    passed: int = 0
    tried: int = 0


@dataclass
class Matrix:
    """`rows` has each case's cells by run id. It is `cut` if there are more cases."""

    runs: Sequence[Run]
    rows: dict[str, dict[str, Cell]] = field(default_factory=dict)
    cut: bool = False


def rivals(runs: Sequence[Run]) -> list[list[Run]]:
    """The runs of each suite that has several."""
    by_suite: dict[str, list[Run]] = {}
    for run in runs:
        by_suite.setdefault(run.suite, []).append(run)
    return [together for together in by_suite.values() if len(together) > 1]


async def read_matrix(runs: Sequence[Run], pages: Pages) -> Matrix:
    matrix = Matrix(runs)
    for run in runs:
        await _read_column(matrix, run, pages, min(_ROWS, max(_CELLS // len(runs), 1)))
    return matrix


async def _read_column(matrix: Matrix, run: Run, pages: Pages, most_rows: int) -> None:
    filled = 0
    async for page in pages(run.id, _PAGE):
        for item in page:
            if item["case_id"] not in matrix.rows and len(matrix.rows) >= most_rows:
                matrix.cut = True
                # A case's repeats are neighbours, so no row has any still to come.
                if filled == most_rows:
                    return
                continue
            result = TrialResult.model_validate(item)
            row, trial = matrix.rows.setdefault(result.case_id, {}), _kept(result)
            filled += run.id not in row
            cell = row.setdefault(run.id, Cell(trial))
            cell.worst = min(cell.worst, trial, key=lambda each: each.badness)
            cell.passed += trial.state == "pass"
            cell.tried += trial.state != "skipped"


def _kept(result: TrialResult) -> Worst:
    turns, calls = len(result.transcript), sum(len(exchange.tool_calls) for exchange in result.transcript)
    return Worst(badness(result), result.repeat, state_of(result), result.cached, result.seconds, turns, calls)


Anchors = Mapping[tuple[str, str, int], str]


def matrix_section(matrix: Matrix, anchors: Anchors) -> str:
    """Empty where no run has a result."""
    if not matrix.rows:
        return ""
    rows = "".join(
        f'<tr><th scope="row"><bdi>{text(case_id)}</bdi></th>'
        f"{''.join(_cell(run, case_id, cells.get(run.id), anchors) for run in matrix.runs)}</tr>\n"
        for case_id, cells in matrix.rows.items()
    )
    notes = ["Each cell gives the time, turns and tool calls."]
    if any(run.summary.trials > run.summary.cases for run in matrix.runs):
        notes.append("It shows the worst of its repeats, and how many passed.")
    if matrix.cut:
        notes.append(f"These are the first {len(matrix.rows):,} cases. The JSON and CSV reports hold all.")
    return (
        f"<section>\n<h2>Matrix of <bdi>{text(matrix.runs[0].suite)}</bdi></h2>\n"
        f'<div class="wide" tabindex="0"><table class="matrix">\n'
        f'<thead><tr><th scope="col">Case</th>{"".join(map(_heading, matrix.runs))}</tr></thead>\n'
        f'<tbody>\n{rows}</tbody></table></div>\n<p class="muted">{" ".join(notes)}</p></section>\n'
    )


def _heading(run: Run) -> str:
    name, rate = run.target if run.run == DEFAULT_RUN_NAME else run.run, run.summary.pass_rate
    facts = ["nothing scored" if rate is None else f"{percent(rate)} passed", run.agent_version]
    under = " · ".join(filter(None, [*facts, "not confined" if run.confined is False else None]))
    return f'<th scope="col"><bdi>{text(clip(name, 120))}</bdi><small>{text(clip(under, 120))}</small></th>'


def _cell(run: Run, case_id: str, cell: Cell | None, anchors: Anchors) -> str:
    if cell is None:
        return f'<td class="absent">{"No result yet" if run.summary.pending else "Not in the matrix"}</td>'
    worst = cell.worst
    effort = [] if worst.seconds is None else [wording.duration(worst.seconds)]
    effort += [wording.count(n, noun) for n, noun in ((worst.turns, "turn"), (worst.tool_calls, "call")) if n]
    marks = [f"{cell.passed:,}/{cell.tried:,}"] if run.summary.trials > run.summary.cases else []
    marks += ["cached"] if worst.cached else []
    shown = f"<b>{worst.state}</b> {' · '.join(marks)}<small>{' · '.join(effort)}</small>"
    anchor = anchors.get((run.id, case_id, worst.repeat))
    inside = f'<a href="#{anchor}">{shown}</a>' if anchor else f"<div>{shown}</div>"
    return f'<td class="{worst.state}">{inside}</td>'


# What a browser opens without a wait. The runs share the characters.
_FILE_CHARS = 12_000_000
_FACT_CHARS = 2_000
_TONES = {"passed": "pass", "failed": "fail"}


async def html_report(overview: ReportData, pages: Pages) -> AsyncIterator[str]:
    yield _top(overview)
    yield "".join(map(_table, overview.tables()))
    # The trials come first in time, so that the matrix above them links only to those that fit.
    lists, room = TrialLists(pages), _FILE_CHARS // max(len(overview.runs), 1)
    sections = [(run, await lists.of(run, room)) for run in overview.worst_first()]
    for runs in rivals(overview.runs):
        yield matrix_section(await read_matrix(runs, pages), lists.anchors)
    for run, trials in sections:
        yield f"<section>\n{_figures(run)}{''.join(trials)}</section>\n"
    yield "</main>\n</body>\n</html>\n"


def _top(overview: ReportData) -> str:
    style = files(__package__).joinpath("html_report.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    suites = text(one_line(", ".join(dict.fromkeys(run.suite for run in overview.runs)), 200))
    trials = wording.count(sum(run.summary.trials for run in overview.runs), "trial")
    return f"""<!doctype html>
<!-- housecall-report -->
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{overview.verdict.capitalize()}: {suites} - Housecall</title>
<style>{style}</style>
</head>
<body>
<main>
<header class="{_TONES.get(overview.verdict, "open")}">
<p>Housecall report</p>
<h1>{overview.verdict.capitalize()}</h1>
<p><bdi>{suites}</bdi>: {wording.count(len(overview.runs), "run")}, {trials}</p>
</header>
"""


def _table(table: Table) -> str:
    head = "".join(f"<th>{text(heading)}</th>" for heading in table.headings)
    rows = "".join(f"<tr>{''.join(f'<td>{text(clip(c, 500))}</td>' for c in row)}</tr>\n" for row in table.rows)
    finding = f"<p>{text(table.finding)}</p>" if table.finding else ""
    return (
        f'<section>\n<h2>{text(table.title)}</h2>\n<div class="wide" tabindex="0"><table>\n'
        f"<thead><tr>{head}</tr></thead>\n<tbody>\n{rows}</tbody></table></div>\n{finding}</section>\n"
    )


def _figures(run: Run) -> str:
    verdict, summary = wording.verdict(run), run.summary
    tiles = [f"<p><b>{'none' if summary.pass_rate is None else percent(summary.pass_rate)}</b>Pass rate</p>"]
    for outcome, heading in HEADINGS.items():
        total = totals(summary)[outcome]
        if total or outcome != "skipped":
            tiles.append(f'<p class="{outcome if total else "muted"}"><b>{total:,}</b>{heading}</p>')
    if summary.pending:
        tiles.append(f"<p><b>{summary.pending:,}</b>To go</p>")
    address, unconfined = link(run), ' <span class="badge open">not confined</span>' * (run.confined is False)
    return (
        f'<h2><span class="badge {_TONES.get(verdict, "open")}">{verdict}</span> {text(title(run))}{unconfined}</h2>\n'
        f'<div class="tiles">{"".join(tiles)}</div>\n{_bar(summary)}\n'
        + labelled((label, clip(fact, _FACT_CHARS)) for label, fact in facts(run))
        + (f'<p><a href="{escape(address)}">Open the run</a></p>\n' if address else "")
    )


def _bar(summary: Summary) -> str:
    parts, start = [], 0
    for outcome in HEADINGS:
        width = totals(summary)[outcome]
        parts.append(f'<rect class="{outcome}" x="{start}" width="{width}" height="1"/>')
        start += width
    box = f"0 0 {summary.trials or 1} 1"
    return f'<svg viewBox="{box}" preserveAspectRatio="none" aria-hidden="true">{"".join(parts)}</svg>'
