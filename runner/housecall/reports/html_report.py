"""One HTML file that needs nothing else: no script, and nothing to fetch."""

import base64
import hashlib
from collections.abc import AsyncIterator, Iterable
from html import escape
from importlib.resources import files

from housecall.protocol.results import Outcome, Summary, TrialResult
from housecall.protocol.runs import Run
from housecall.protocol.text import clip, printable
from housecall.reports import wording
from housecall.reports.overview import Overview, Table, facts, link, title
from housecall.reports.trials import Pages, first_trials, one_line, preview, reason, totals, trial_name
from housecall.stats.gate import percent

# What a browser opens without a wait. The runs share the characters.
_TRIALS_OF_EACH_OUTCOME = 500
_FILE_CHARS = 12_000_000
_PREVIEW_CHARS = 2_000
_OPENED = 3
_HEADINGS: dict[Outcome, str] = {"pass": "Passed", "fail": "Failed", "error": "Errors", "unscored": "Unscored"}
_TONES = {"passed": "pass", "failed": "fail"}


async def html_report(overview: Overview, pages: Pages) -> AsyncIterator[str]:
    yield _top(overview)
    yield "".join(map(_table, overview.tables()))
    for run in overview.worst_first():
        yield f"<section>\n{_figures(run)}"
        present = [outcome for outcome, total in totals(run.summary).items() if total]
        for outcome in present:
            async for piece in _trials(run, outcome, pages, _FILE_CHARS // len(overview.runs) // len(present)):
                yield piece
        yield "</section>\n"
    yield "</main>\n</body>\n</html>\n"


def _text(text: str) -> str:
    return escape(printable(text))


def _top(overview: Overview) -> str:
    style = files(__package__).joinpath("html_report.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    suites = _text(one_line(", ".join(dict.fromkeys(run.suite for run in overview.runs)), 200))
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
    head = "".join(f"<th>{_text(heading)}</th>" for heading in table.headings)
    rows = "".join(f"<tr>{''.join(f'<td>{_text(clip(c, 500))}</td>' for c in row)}</tr>\n" for row in table.rows)
    finding = f"<p>{_text(table.finding)}</p>" if table.finding else ""
    return (
        f'<section>\n<h2>{_text(table.title)}</h2>\n<div class="wide" tabindex="0"><table>\n'
        f"<thead><tr>{head}</tr></thead>\n<tbody>\n{rows}</tbody></table></div>\n{finding}</section>\n"
    )


def _figures(run: Run) -> str:
    verdict, summary = wording.verdict(run), run.summary
    tiles = [f"<p><b>{'none' if summary.pass_rate is None else percent(summary.pass_rate)}</b>Pass rate</p>"]
    for outcome, heading in _HEADINGS.items():
        total = totals(summary)[outcome]
        tiles.append(f'<p class="{outcome if total else "muted"}"><b>{total:,}</b>{heading}</p>')
    if summary.pending:
        tiles.append(f"<p><b>{summary.pending:,}</b>To go</p>")
    address = link(run)
    return (
        f'<h2><span class="badge {_TONES.get(verdict, "open")}">{verdict}</span> {_text(title(run))}</h2>\n'
        f'<div class="tiles">{"".join(tiles)}</div>\n{_bar(summary)}\n'
        + _list((label, clip(text, _PREVIEW_CHARS)) for label, text in facts(run))
        + (f'<p><a href="{escape(address)}">Open the run</a></p>\n' if address else "")
    )


def _bar(summary: Summary) -> str:
    parts, start = [], 0
    for outcome in _HEADINGS:
        width = totals(summary)[outcome]
        parts.append(f'<rect class="{outcome}" x="{start}" width="{width}" height="1"/>')
        start += width
    box = f"0 0 {summary.trials or 1} 1"
    return f'<svg viewBox="{box}" preserveAspectRatio="none" aria-hidden="true">{"".join(parts)}</svg>'


def _list(lines: Iterable[tuple[str, str]]) -> str:
    def row(label: str, text: str) -> str:
        tone = f' class="{label}"' if label in ("failed", "ungraded", "error", "quote") else ""
        return f'<dt{tone}>{label.capitalize()}</dt><dd{tone} dir="auto">{_text(text)}</dd>\n'

    return f"<dl>\n{''.join(row(*line) for line in lines)}</dl>\n"


async def _trials(run: Run, outcome: Outcome, pages: Pages, room: int) -> AsyncIterator[str]:
    total, shown = totals(run.summary)[outcome], 0
    yield f"<div>\n<h3>{_HEADINGS[outcome]} ({total:,})</h3>\n"
    async for result in first_trials(pages, run, outcome, _TRIALS_OF_EACH_OUTCOME):
        piece = _trial(run, result, opened=outcome != "pass" and shown < _OPENED)
        if (room := room - len(piece)) < 0:
            break
        shown += 1
        yield piece
    if shown < total:
        yield f'<p class="muted">{total - shown:,} more are left out. The JSON and CSV reports hold all.</p>\n'
    yield "</div>\n"


def _trial(run: Run, result: TrialResult, *, opened: bool) -> str:
    name = _text(trial_name(run, result))
    took = "" if result.seconds is None else f'<span class="took">{wording.duration(result.seconds)}</span>'
    return (
        f"<details{' open' * opened}><summary>"
        f'<span class="badge {result.outcome}">{result.outcome}</span><b title="{name}">{name}</b>'
        f'<span class="why">{_text(one_line(reason(result), 200))}</span>{took}</summary>\n'
        f"{_list(preview(result, _PREVIEW_CHARS))}</details>\n"
    )
